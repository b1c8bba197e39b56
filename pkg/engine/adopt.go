package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/fleet"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/plan"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// Adopt makes a draft take over the cluster that sealos saved; with nil, the masters that the
// session knows are asked for that file. A cluster that Slipway has is only brought to its spec,
// which finishes an adoption that was interrupted.
func (s *Session) Adopt(ctx context.Context, d *Draft, saved *clusterfile.Saved) (err error) {
	if d.Exists() && d.state.Inherited == nil {
		return fmt.Errorf("the name %s is that of a cluster which Slipway made: keep the two apart with another SLIPWAY_HOME", s.Name)
	}
	if !d.Exists() {
		if saved == nil {
			if saved, err = s.savedOnMaster(ctx); err != nil {
				return err
			}
		}
		if err := s.inherit(ctx, d, saved); err != nil {
			return err
		}
	}
	d.Whole = true
	for _, image := range d.state.Images {
		d.pins[image.Repository] = image.Latest()
	}
	return nil
}

// savedOnMaster reads the copy of its Clusterfile that sealos keeps on masters.
func (s *Session) savedOnMaster(ctx context.Context) (*clusterfile.Saved, error) {
	name := path.Join(".sealos", s.Name, "Clusterfile")
	errs := []error{fmt.Errorf("~/%s was not found: name that file with -f, or a master that has it with --via", name)}
	for _, address := range slices.Sorted(maps.Keys(s.visits)) {
		reader := s.Fleet.Reader(address)
		facts, err := reader.Facts(ctx, node.Query{})
		if errs = append(errs, err); err != nil {
			continue
		}
		for _, home := range []string{"/root", facts.User.Home} {
			if data, err := reader.ReadFile(ctx, path.Join(home, name)); err == nil {
				return clusterfile.LoadSaved(address+":"+path.Join(home, name), data)
			}
		}
		errs = append(errs, s.Fleet.Leave(ctx, address))
	}
	return nil, errors.Join(errs...)
}

// inherit gives a draft the spec and the state of the live cluster.
func (s *Session) inherit(ctx context.Context, d *Draft, saved *clusterfile.Saved) (err error) {
	if saved.Cluster.Name != s.Name {
		return fmt.Errorf("sealos calls this cluster %s: say so with --cluster", saved.Cluster.Name)
	}
	d.Spec, d.Whole = plan.AdoptedSpec(saved), true
	d.Spec.SSH = s.savedLogin(d.Spec.SSH)
	if len(d.Spec.Images) == 0 {
		return errors.New("the Clusterfile has no status.mounts: give the one that sealos saved, not the one that it was given")
	}
	// No Clusterfile owns them yet, so none removes them by leaving them out.
	for _, host := range d.Spec.Hosts {
		d.added.Hosts = append(d.added.Hosts, host.Address)
	}
	for _, image := range d.Spec.Images {
		d.added.Images = append(d.added.Images, contract.Repository(image.Ref))
	}
	s.Reporter.Hide(d.Spec.Secrets())
	seen := &Prepared{Input: plan.Input{Spec: d.Spec, Added: d.added, State: d.state, Hosts: map[string]*plan.Host{}}}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.leaveStrangers(ctx, seen))
		}
	}()
	in := &seen.Input
	if err := s.observeHosts(ctx, in, s.concerned(d, true)); err != nil {
		return err
	}
	addresses := slices.Sorted(maps.Keys(in.Hosts))
	if err := fleet.Each(addresses, func(address string) error { return in.Hosts[address].Err }); err != nil {
		return fmt.Errorf("%w\nadopting needs every host: take one that is gone for good out of sealos's Clusterfile, and delete its node", err)
	}
	if err := s.readCluster(ctx, in); err != nil {
		return err
	}
	if err := s.loadImages(ctx, d, in); err != nil {
		return fmt.Errorf("%w\nadopting needs the images that sealos installed: load them, or name sealos's store with --root", err)
	}
	if err := s.findTools(ctx, in); err != nil {
		return err
	}
	if d.state, err = plan.Adopt(*in, saved.Mounts); err != nil {
		return err
	}
	return fleet.Each(d.state.Hosts, func(host *state.Host) error { return s.noteStrayImages(ctx, in, host) })
}

// noteStrayImages names the container images in a host's registry that the other masters will not get.
func (s *Session) noteStrayImages(ctx context.Context, in *plan.Input, host *state.Host) error {
	if !host.Master || !host.Rootfs.Registry {
		return nil
	}
	const repositories = "docker/registry/v2/repositories"
	scratch, err := os.MkdirTemp("", "slipway")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	copied := filepath.Join(scratch, "repositories")
	if err := CopyOut(ctx, s.Fleet.Reader(host.Address), path.Join(plan.LayoutOf(in.Spec).Registry(), repositories), copied); err != nil {
		return fmt.Errorf("reading the registry of %s: %w", host.Address, err)
	}
	files, err := tree.Scan(copied)
	var strays []string
	for _, file := range files {
		tag, isTag := strings.CutSuffix(file.Path, "/current/link")
		if isTag && !slices.ContainsFunc(in.Images, func(image *plan.Image) bool {
			_, bundled := image.Content[host.Arch].Files.Find(path.Join("registry", repositories, file.Path))
			return bundled
		}) {
			strays = append(strays, strings.Replace(tag, "/_manifests/tags/", ":", 1))
		}
	}
	if strays != nil {
		s.Reporter.Note(fmt.Sprintf("only the registry of %s has %s, and hosts may ask another master's: build an image that bundles those still needed, and run it",
			host.Address, strings.Join(strays, ", ")))
	}
	return err
}

// readCluster takes the authorities from a master, and the settings and nodes from its API.
func (s *Session) readCluster(ctx context.Context, in *plan.Input) error {
	errs := []error{errors.New("no master serves the cluster")}
	for _, host := range in.Spec.Hosts {
		if !host.IsMaster() {
			continue
		}
		err := s.readMaster(ctx, in, host.Address)
		if err == nil {
			// An adoption that is begun again must recognise the hosts that it has claimed.
			in.State.UID = string(tree.Sum([]byte(in.State.Secrets.Authorities.Cluster.Cert)))[:len(in.State.UID)]
			if s.own != nil && s.own.UID == in.State.UID {
				in.State.Serial = s.own.Serial
			}
			return nil
		}
		errs = append(errs, fmt.Errorf("%s: %w", host.Address, err))
	}
	return errors.Join(errs...)
}

func (s *Session) readMaster(ctx context.Context, in *plan.Input, address string) error {
	reader, authorities := s.Fleet.Reader(address), &in.State.Secrets.Authorities
	for name, text := range authorities.Files() {
		data, err := reader.ReadFile(ctx, path.Join(plan.PKIDir, name))
		if err != nil {
			return err
		}
		*text = string(data)
	}
	listens, err := apiAddress(ctx, reader)
	if err != nil {
		return err
	}
	api, err := s.Fleet.API(*authorities, glance, plan.Master{Host: address, API: listens})
	if err != nil {
		return err
	}
	var texts []string
	for _, source := range [][2]string{{"kubeadm-config", "ClusterConfiguration"}, {"kubelet-config", "kubelet"}, {"kube-proxy", "config.conf"}} {
		data, err := api.SystemConfig(ctx, source[0])
		if err != nil {
			return err
		}
		texts = append(texts, data[source[1]])
	}
	if texts[1] == "" { // before 1.24 the ConfigMap has the version in its name
		data, err := reader.ReadFile(ctx, "/var/lib/kubelet/config.yaml")
		if err != nil {
			return err
		}
		texts[1] = string(data)
	}
	inherited, err := kubeadm.FromCluster(texts[0], texts[1], texts[2])
	if err != nil {
		return err
	}
	if inherited.Init == nil {
		inherited.Init = kubeadm.Object{}
	}
	inherited.Init["localAPIEndpoint"] = kubeadm.Object{"bindPort": float64(listens.Port())}
	in.State.Inherited, in.Cluster = &inherited, &plan.Cluster{}
	in.Cluster.Nodes, err = api.Nodes(ctx)
	return err
}

// apiAddress is where a master's API server listens, which kubeadm notes in its manifest.
func apiAddress(ctx context.Context, master *node.Reader) (netip.AddrPort, error) {
	data, err := master.ReadFile(ctx, plan.KubernetesDir+"/manifests/kube-apiserver.yaml")
	if err != nil {
		return netip.AddrPort{}, err
	}
	var pod metav1.PartialObjectMetadata
	if err := yaml.Unmarshal(data, &pod); err != nil {
		return netip.AddrPort{}, err
	}
	return netip.ParseAddrPort(pod.Annotations["kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"])
}

// findTools adds to the masters' facts the programs that applications may have left there.
func (s *Session) findTools(ctx context.Context, in *plan.Input) error {
	query := node.Query{Files: plan.ToolPaths(in.Images)}
	return fleet.Each(in.Spec.Hosts, func(host clusterfile.Host) error {
		if !host.IsMaster() {
			return nil
		}
		facts, err := s.Fleet.Reader(host.Address).Facts(ctx, query)
		if err == nil {
			maps.Copy(in.Hosts[host.Address].Facts.Files, facts.Files)
		}
		return err
	})
}
