package state

import (
	"maps"
	"slices"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/kube"
	"slipway/pkg/render"
	"slipway/pkg/tree"
)

// Image is the life of one repository in the cluster.
type Image struct {
	Repository string        `json:"repository"`
	Type       contract.Type `json:"type"`
	// Current and Previous are the last two revisions that were installed to the end.
	Current  *Revision `json:"current,omitempty"`
	Previous *Revision `json:"previous,omitempty"`
	Attempt  *Attempt  `json:"attempt,omitempty"`

	// Objects are those that its commands wrote, in the order in which they first did.
	Objects  []Object       `json:"objects,omitempty"`
	Releases []kube.Release `json:"releases,omitempty"`
	// Tools are the programs that its commands put on a master's PATH.
	Tools []Tool `json:"tools,omitempty"`
}

// Revision is an image with all the values that it was given.
type Revision struct {
	Image clusterfile.Image `json:"image"`
	// IDs has the image's ID for each architecture.
	IDs     map[string]string `json:"ids"`
	Env     map[string]string `json:"env,omitempty"`
	Configs []render.Config   `json:"configs,omitempty"`
	// Inputs changes when the commands must run again.
	Inputs tree.Digest `json:"inputs"`
}

// Attempt is a run of an image's commands that has begun and not ended.
type Attempt struct {
	Revision Revision `json:"revision"`
	// Key tells its jobs from those of earlier attempts.
	Key string `json:"key"`
	// Next is the first command that has not succeeded.
	Next int `json:"next"`
}

// Object is one that an application wrote.
type Object struct {
	kube.Object
	// Created is false for an object that was there before, and is not the application's to remove.
	Created bool `json:"created,omitempty"`
	// Declared says that it stands in the image's manifests folder.
	Declared bool `json:"declared,omitempty"`
}

// Tool is a program on the masters.
type Tool struct {
	Path   string      `json:"path"`
	Digest tree.Digest `json:"digest"`
}

// Image finds an image by its repository.
func (s *State) Image(repository string) *Image {
	if i := slices.IndexFunc(s.Images, func(i *Image) bool { return i.Repository == repository }); i >= 0 {
		return s.Images[i]
	}
	return nil
}

// Begin records the start of an attempt.
func (s *State) Begin(repository string, kind contract.Type, attempt Attempt) {
	if s.Image(repository) == nil {
		s.Images = append(s.Images, &Image{Repository: repository, Type: kind})
	}
	s.Image(repository).Attempt = &attempt
}

// Finish records that the attempt has succeeded.
func (i *Image) Finish() {
	if i.Current != nil && i.Current.Inputs != i.Attempt.Revision.Inputs {
		i.Previous = i.Current
	}
	i.Current, i.Attempt = &i.Attempt.Revision, nil
}

// Latest is the revision that the cluster has or, before the first has ended, is getting.
func (i *Image) Latest() *Revision {
	if i.Current == nil {
		return &i.Attempt.Revision
	}
	return i.Current
}

// Wrote records that the image's commands created or changed an object.
func (i *Image) Wrote(object kube.Object, created bool) {
	if release, ok := object.Release(); ok {
		if !slices.Contains(i.Releases, release) {
			i.Releases = append(i.Releases, release)
		}
		return
	}
	if known := slices.IndexFunc(i.Objects, is(object)); known >= 0 {
		i.Objects[known].Object = object
		i.Objects[known].Created = i.Objects[known].Created || created
		return
	}
	i.Objects = append(i.Objects, Object{Object: object, Created: created})
}

// Forget drops an object from the record.
func (i *Image) Forget(object kube.Object) { i.Objects = slices.DeleteFunc(i.Objects, is(object)) }

// Has reports whether the image wrote the object.
func (i *Image) Has(object kube.Object) bool { return slices.ContainsFunc(i.Objects, is(object)) }

func is(object kube.Object) func(Object) bool {
	return func(o Object) bool {
		o.Version = object.Version
		return o.Object == object
	}
}

// Select lists the objects for which keep is true.
func (i *Image) Select(keep func(Object) bool) []kube.Object {
	var selected []kube.Object
	for _, object := range i.Objects {
		if keep(object) {
			selected = append(selected, object.Object)
		}
	}
	return selected
}

// ImageIDs lists the images that the cluster has, is getting, or could go back to.
func (s *State) ImageIDs() []string {
	images := s.Images
	if s.Checkpoint != nil {
		images = slices.Concat(images, s.Checkpoint.Images)
	}
	var ids []string
	for _, image := range images {
		revisions := []*Revision{image.Current, image.Previous}
		if image.Attempt != nil {
			revisions = append(revisions, &image.Attempt.Revision)
		}
		for _, revision := range revisions {
			if revision != nil {
				ids = slices.AppendSeq(ids, maps.Values(revision.IDs))
			}
		}
	}
	return ids
}
