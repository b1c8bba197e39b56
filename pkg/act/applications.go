package act

import (
	"context"
	"errors"
	"path"
	"slices"

	"slipway/pkg/kube"
	"slipway/pkg/node"
	"slipway/pkg/plan"
	"slipway/pkg/recorder"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// image returns a copy of an image's record.
func (d doing) image(repository string) state.Image {
	var image state.Image
	d.Keeper.Read(func(s *state.State) {
		image = *s.Image(repository)
		image.Objects, image.Releases, image.Tools = slices.Clone(image.Objects), slices.Clone(image.Releases), slices.Clone(image.Tools)
	})
	return image
}

func (d doing) guest(ctx context.Context, api *kube.Client, a plan.Guest) error {
	if a.Repeat {
		// A run that was killed has not recorded what its command did.
		if err := d.recordJournal(ctx, a); err != nil {
			return err
		}
		for _, release := range d.image(a.Repository).Releases {
			if err := api.ClearUnfinished(ctx, release); err != nil {
				return err
			}
		}
	}
	entry, err := d.job(ctx, a.Job)
	d.record(a.Repository, entry.Records)
	return err
}

func (d doing) recordJournal(ctx context.Context, a plan.Guest) error {
	facts, err := d.host.Facts(ctx, node.Query{})
	if err != nil {
		return err
	}
	if entry := facts.Job(a.Job.Name); entry.State != node.Done {
		d.record(a.Repository, entry.Records)
	}
	return nil
}

func (d doing) record(repository string, records []recorder.Record) {
	d.Keeper.Update(func(s *state.State) {
		for _, r := range records {
			object := kube.Object{Group: r.Group, Version: r.Version, Resource: r.Resource, Namespace: r.Namespace, Name: r.Name}
			if r.Verb == recorder.Deleted {
				s.Image(repository).Forget(object)
			} else {
				s.Image(repository).Wrote(object, r.Verb == recorder.Created)
			}
		}
	})
}

// inventory settles an application's record once its commands have ended.
func (d doing) inventory(ctx context.Context, api *kube.Client, a plan.Inventory) error {
	image := d.image(a.Repository)
	api.Rediscover()
	charted, err := adoptReleases(ctx, api, &image)
	if err != nil {
		return err
	}
	declared, complete, err := declaredIn(api, a.Files)
	if err != nil {
		return err
	}
	var dropped []kube.Object
	for i, object := range image.Objects {
		image.Objects[i].Declared = declared[object.Kind()+" "+object.Name] || object.Declared && !complete
		if object.Declared && !image.Objects[i].Declared && object.Created && !object.HoldsData() && !charted[object.String()] && !d.sharedWithOthers(a.Repository, object.Object) {
			dropped = append(dropped, object.Object)
		}
	}
	if err := api.Delete(ctx, dropped); err != nil {
		return err
	}
	// What the commands have let go of is no longer theirs. A workload that they have lost is a fault, and stays on record.
	gone, err := api.Missing(ctx, image.Select(func(o state.Object) bool { return !o.IsWorkload() || !o.Declared && !charted[o.String()] }))
	if err != nil {
		return err
	}
	for _, object := range append(gone, dropped...) {
		image.Forget(object)
	}
	if image.Tools, err = d.newTools(ctx, a, image.Tools); err != nil {
		return err
	}
	d.Keeper.Update(func(s *state.State) {
		record := s.Image(a.Repository)
		record.Objects, record.Releases, record.Tools = image.Objects, image.Releases, image.Tools
	})
	return nil
}

// adoptReleases puts every object of an image's Helm releases on its record, and drops releases that are gone.
func adoptReleases(ctx context.Context, api *kube.Client, image *state.Image) (map[string]bool, error) {
	charted := map[string]bool{}
	var releases []kube.Release
	for _, release := range image.Releases {
		if installed, err := api.Installed(ctx, release); err != nil {
			return nil, err
		} else if !installed {
			continue
		}
		objects, err := api.ReleaseObjects(ctx, release)
		if err != nil {
			return nil, err
		}
		releases = append(releases, release)
		for _, object := range objects {
			charted[object.String()] = true
			image.Wrote(object.Object, true)
		}
	}
	image.Releases = releases
	return charted, nil
}

// declaredIn lists, by kind and name, the objects in an image's manifests. It is not complete if a file could not be parsed.
func declaredIn(api *kube.Client, files tree.Tree) (declared map[string]bool, complete bool, err error) {
	declared, complete = map[string]bool{}, true
	for _, file := range files.Sub("manifests") {
		if !file.Mode.IsRegular() || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file.Path)) {
			continue
		}
		text, err := file.Read()
		if err != nil {
			return nil, false, err
		}
		objects, err := api.Declare(string(text), "")
		complete = complete && err == nil
		for _, object := range objects {
			declared[object.Kind()+" "+object.Name] = true
		}
	}
	return declared, complete, nil
}

func (d doing) sharedWithOthers(repository string, object kube.Object) (shared bool) {
	d.Keeper.Read(func(s *state.State) {
		shared = slices.ContainsFunc(s.Images, func(i *state.Image) bool { return i.Repository != repository && i.Has(object) })
	})
	return shared
}

func (d doing) mend(ctx context.Context, api *kube.Client, a plan.Mend) error {
	for _, release := range d.image(a.Repository).Releases {
		objects, err := api.ReleaseObjects(ctx, release)
		if err != nil {
			return err
		}
		for _, object := range objects {
			if !object.Passing() {
				if err := api.Recreate(ctx, release, object); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d doing) uninstall(ctx context.Context, api *kube.Client, a plan.Uninstall) error {
	image := d.image(a.Repository)
	spared := map[string]bool{}
	for _, release := range image.Releases {
		objects, err := api.ReleaseObjects(ctx, release)
		if err != nil {
			return err
		}
		for _, object := range objects {
			image.Wrote(object.Object, true)
			spared[object.String()] = object.Kept()
		}
	}
	ours := func(o state.Object) bool { return o.Created && !d.sharedWithOthers(a.Repository, o.Object) }
	err := api.Delete(ctx, image.Select(func(o state.Object) bool { return ours(o) && (a.DeleteData || !o.HoldsData() && !spared[o.String()]) }))
	for _, release := range image.Releases {
		err = errors.Join(err, api.ForgetRelease(ctx, release))
	}
	if err != nil || a.DeleteData {
		return err
	}
	for _, object := range image.Select(func(o state.Object) bool { return ours(o) && (o.HoldsData() || spared[o.String()]) }) {
		empty := false
		if object.Kind() == "namespaces" {
			if empty, err = api.Empty(ctx, object.Name); err != nil {
				return err
			}
		}
		if !empty {
			d.Reporter.Note(object.String() + " is kept, since it may hold data")
		} else if err := api.Delete(ctx, []kube.Object{object}); err != nil {
			return err
		}
	}
	return nil
}
