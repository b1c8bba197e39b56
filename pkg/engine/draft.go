package engine

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/plan"
	"slipway/pkg/state"
)

// Draft is a wanted spec in the making. Every command that changes a cluster only edits one.
type Draft struct {
	Spec *clusterfile.Cluster
	plan.Options

	state *state.State
	added state.Added
	// pins are revisions to install as they were, whatever their tags mean now.
	pins map[string]*state.Revision
	// wiping lists the hosts of a reset; strays says that the cluster itself is not touched.
	wiping []clusterfile.Host
	strays bool
	losses []string
}

// Draft starts from what the cluster was last asked to be.
func (s *Session) Draft() (*Draft, error) {
	d := &Draft{pins: map[string]*state.Revision{}}
	var err error
	if s.State == nil {
		d.state, err = state.New()
		d.Spec = &clusterfile.Cluster{Name: s.Name, SSH: s.Login.Over(s.Fallback)}
		return d, err
	}
	if d.state, err = s.State.Clone(); err != nil {
		return nil, err
	}
	spec, err := s.State.Clone()
	if err != nil {
		return nil, err
	}
	d.Spec, d.added = &spec.Spec, spec.Added
	d.Spec.SSH = s.savedLogin(d.Spec.SSH)
	return d, nil
}

// Exists reports whether the cluster has hosts already.
func (d *Draft) Exists() bool { return len(d.state.Hosts) > 0 }

// Apply brings the cluster to a Clusterfile. What run and add brought stays, unless the file takes it over.
func (d *Draft) Apply(file *clusterfile.Cluster) {
	old := d.Spec
	d.Spec, d.Whole = file, true
	d.added.Hosts = slices.DeleteFunc(d.added.Hosts, func(address string) bool { return d.host(address) >= 0 })
	d.added.Images = slices.DeleteFunc(d.added.Images, func(repository string) bool { return d.image(repository) >= 0 })
	for _, host := range old.Hosts {
		if slices.Contains(d.added.Hosts, host.Address) {
			host.SSH = old.Login(host)
			file.Hosts = append(file.Hosts, host)
		}
	}
	for _, image := range old.Images {
		if repository := contract.Repository(image.Ref); slices.Contains(d.added.Images, repository) {
			file.Images = append(file.Images, image)
		}
	}
	// What the file leaves unsaid may have come from a flag, and a default never overrides it.
	file.SSH = file.SSH.Over(old.SSH)
}

func (d *Draft) host(address string) int {
	return slices.IndexFunc(d.Spec.Hosts, func(h clusterfile.Host) bool { return h.Address == address })
}

func (d *Draft) image(repository string) int {
	return slices.IndexFunc(d.Spec.Images, func(i clusterfile.Image) bool { return contract.Repository(i.Ref) == repository })
}

// AddImages installs images, each in the place of the one of its repository or else after the rest.
func (d *Draft) AddImages(images []clusterfile.Image) {
	for _, image := range images {
		repository := contract.Repository(image.Ref)
		if i := d.image(repository); i >= 0 {
			// Variables given earlier hold until they are given again.
			env := map[string]string{}
			maps.Copy(env, d.Spec.Images[i].Env)
			if maps.Copy(env, image.Env); len(env) > 0 {
				image.Env = env
			}
			d.Spec.Images[i] = image
		} else {
			d.Spec.Images, d.added.Images = append(d.Spec.Images, image), append(d.added.Images, repository)
		}
		d.NamedImages = append(d.NamedImages, repository)
		delete(d.pins, repository)
	}
}

// AddHosts adds hosts. One that the cluster has keeps its settings, but for its login.
func (d *Draft) AddHosts(hosts []clusterfile.Host) error {
	index := map[string]int{}
	for i, host := range d.Spec.Hosts {
		index[host.Address] = i
	}
	for _, host := range hosts {
		d.NamedHosts = append(d.NamedHosts, host.Address)
		i, known := index[host.Address]
		if !known {
			d.Spec.Hosts, d.added.Hosts = append(d.Spec.Hosts, host), append(d.added.Hosts, host.Address)
			continue
		}
		if err := sameRole(d.Spec.Hosts[i], host); err != nil {
			return err
		}
		d.Spec.Hosts[i].SSH = host.SSH.Over(d.Spec.Hosts[i].SSH)
	}
	return nil
}

func sameRole(have, named clusterfile.Host) error {
	switch {
	case have.IsMaster() == named.IsMaster():
		return nil
	case have.IsMaster():
		return fmt.Errorf("%s is a master: name it with --masters", have.Address)
	}
	return fmt.Errorf("%s is a worker: name it with --nodes", have.Address)
}

// DeleteHosts removes hosts.
func (d *Draft) DeleteHosts(hosts []clusterfile.Host) error {
	for _, host := range hosts {
		if i := d.host(host.Address); i >= 0 {
			if err := sameRole(d.Spec.Hosts[i], host); err != nil {
				return err
			}
			d.Spec.Hosts = slices.Delete(d.Spec.Hosts, i, i+1)
		} else if !slices.ContainsFunc(d.state.Hosts, func(h *state.Host) bool { return h.Address == host.Address }) {
			return fmt.Errorf("%s is not a host of the cluster %s: slipway status lists them", host.Address, d.Spec.Name)
		}
		d.NamedHosts = append(d.NamedHosts, host.Address)
		d.added.Hosts = slices.DeleteFunc(d.added.Hosts, func(address string) bool { return address == host.Address })
	}
	if !slices.ContainsFunc(d.Spec.Hosts, clusterfile.Host.IsMaster) {
		return errors.New("the last master cannot be deleted: add another first, or take the cluster down with slipway reset")
	}
	return nil
}

func (d *Draft) installed(ref string) (*state.Image, error) {
	image := d.state.Image(contract.Repository(ref))
	switch {
	case image == nil:
		return nil, fmt.Errorf("%s is not installed in the cluster %s: slipway status lists what is", ref, d.Spec.Name)
	case image.Type == contract.Rootfs:
		return nil, fmt.Errorf("%s is Kubernetes itself: undo an upgrade with slipway rollback, or take the cluster down with slipway reset", ref)
	}
	d.NamedImages = append(d.NamedImages, image.Repository)
	return image, nil
}

// Uninstall removes an image.
func (d *Draft) Uninstall(ref string) error {
	repository := contract.Repository(ref)
	i := d.image(repository)
	if _, err := d.installed(ref); err != nil && (i < 0 || d.state.Image(repository) != nil) {
		return err
	}
	if i >= 0 {
		d.Spec.Images = slices.Delete(d.Spec.Images, i, i+1)
	}
	d.added.Images = slices.DeleteFunc(d.added.Images, func(added string) bool { return added == repository })
	return nil
}

// RollBack brings an image back to the digest and values that it last worked with, before the present ones.
func (d *Draft) RollBack(ref string) error {
	image, err := d.installed(ref)
	if err != nil {
		return err
	}
	revision := image.Previous
	if image.Attempt != nil && (revision == nil || image.Attempt.Revision.Inputs != revision.Inputs) {
		revision = image.Current
	}
	i := d.image(image.Repository)
	if revision == nil || i < 0 {
		return fmt.Errorf("%s has no earlier revision in this cluster", ref)
	}
	d.Spec.Images[i], d.pins[image.Repository] = revision.Image, revision
	return nil
}

// RollBackUpgrade brings the cluster back to the checkpoint from before its last upgrade.
func (d *Draft) RollBackUpgrade() error {
	checkpoint := d.state.Checkpoint
	if checkpoint == nil {
		return fmt.Errorf("the cluster %s has no upgrade to roll back: to roll an application back, name it", d.Spec.Name)
	}
	d.rewind(*checkpoint)
	return nil
}

// rewind keeps the hosts and their logins, and takes all else from a checkpoint.
func (d *Draft) rewind(to state.Checkpoint) {
	hosts, login := d.Spec.Hosts, d.Spec.SSH
	d.Spec = &to.Spec
	d.Spec.Hosts, d.Spec.SSH, d.Whole = hosts, login, true
	d.Spec.Images = slices.DeleteFunc(slices.Clone(d.Spec.Images), func(i clusterfile.Image) bool {
		return !slices.ContainsFunc(to.Images, func(was *state.Image) bool { return was.Repository == contract.Repository(i.Ref) && was.Current != nil })
	})
	for _, image := range to.Images {
		if i := d.image(image.Repository); i >= 0 {
			image.Attempt = nil
			d.Spec.Images[i], d.pins[image.Repository] = image.Current.Image, image.Current
		}
	}
	if len(d.state.Hosts) > 0 {
		d.losses = append(d.losses, fmt.Sprintf("every change made in the cluster since %s is lost, and all pods restart; volumes keep their present data",
			to.Snapshot.Taken.Local().Format("2006-01-02 15:04:05 MST")))
	}
	// A rewind that was interrupted goes on from where it got to.
	if d.state.Seed == nil || d.state.Seed.Digest != to.Snapshot.Digest {
		to.Images = slices.DeleteFunc(to.Images, func(i *state.Image) bool { return d.pins[i.Repository] == nil })
		d.state.Rewind(to)
	}
}

// AddCertificateNames puts further names into the API servers' certificates.
func (d *Draft) AddCertificateNames(names []string) {
	d.added.Names = slices.Compact(slices.Sorted(slices.Values(append(d.added.Names, names...))))
}

// nameChangedSettings puts the rootfs at stake, as the cluster has it, if kubeadm's settings have been edited.
func (d *Draft) nameChangedSettings() {
	if d.Whole || reflect.DeepEqual(d.Spec.Kubeadm, d.state.Spec.Kubeadm) && slices.Equal(d.added.Names, d.state.Settings[d.state.Published].ExtraSANs) {
		return
	}
	for _, image := range d.state.Images {
		if image.Type == contract.Rootfs && !slices.Contains(d.NamedImages, image.Repository) {
			d.NamedImages, d.pins[image.Repository] = append(d.NamedImages, image.Repository), image.Latest()
		}
	}
}

// Reset takes the cluster down. Hosts, if any are named, must be all of it or none of it.
func (d *Draft) Reset(named []clusterfile.Host) error {
	isNamed := func(h *state.Host) bool {
		return slices.ContainsFunc(named, func(n clusterfile.Host) bool { return n.Address == h.Address })
	}
	some := slices.IndexFunc(d.state.Hosts, isNamed)
	if some >= 0 && slices.ContainsFunc(d.state.Hosts, func(h *state.Host) bool { return !isNamed(h) }) {
		return fmt.Errorf("%s is one of the %d hosts of the cluster %s: remove it with slipway delete, or name no host to reset them all",
			d.state.Hosts[some].Address, len(d.state.Hosts), d.Spec.Name)
	}
	if d.strays = len(named) > 0 && some < 0; d.strays {
		d.state.Hosts = nil
	}
	d.wiping, d.Spec.Hosts, d.Spec.Images = named, nil, nil
	return nil
}

// check finds what can be found wrong without a host or an image.
func (d *Draft) check() error {
	seen := map[string]bool{}
	for _, host := range d.Spec.Hosts {
		if seen[host.Address] {
			return fmt.Errorf("two hosts are at %s: give each a name of its own, with its port, in ~/.ssh/config", host.Address)
		}
		seen[host.Address] = true
	}
	if len(d.Spec.Hosts) == 0 {
		return nil
	}
	return d.Spec.Validate()
}
