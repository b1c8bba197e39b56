// Package contract says what a cluster image's labels mean. It is the format that sealos defined.
package contract

import (
	"cmp"
	"strings"

	"slipway/pkg/tree"
)

// Type decides where an image's files go and where its commands run.
type Type string

// The types of cluster image.
const (
	Rootfs      Type = "rootfs"
	Patch       Type = "patch"
	Application Type = "application"
)

// Image is a mounted cluster image for one architecture.
type Image struct {
	// Ref is the reference as the user wrote it.
	Ref string
	// ID is the digest of the image's configuration, which stays the same
	// through push, pull, save and load.
	ID         string
	Arch       string
	Labels     map[string]string
	Env        map[string]string
	Entrypoint []string
	Cmd        []string
	Files      tree.Tree
}

// Type is the image's type; one without the label is an application.
func (i *Image) Type() Type {
	label := i.sealosLabel("type")
	if label == "addons" { // the name of patches in sealos v4.0
		return Patch
	}
	return cmp.Or(Type(label), Application)
}

func (i *Image) sealosLabel(name string) string {
	return cmp.Or(i.Labels["sealos.io."+name], i.Labels["apps.sealos.io/"+name])
}

// Repository is an image's identity in a cluster: its reference without tag, digest or implied registry.
func Repository(ref string) string {
	ref, _, _ = strings.Cut(ref, "@")
	if colon := strings.LastIndex(ref, ":"); colon > strings.LastIndex(ref, "/") {
		ref = ref[:colon]
	}
	for _, implied := range []string{"localhost/", "docker.io/", "library/"} {
		ref = strings.TrimPrefix(ref, implied)
	}
	return ref
}
