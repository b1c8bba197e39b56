package engine

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/fleet"
	"slipway/pkg/kube"
	"slipway/pkg/plan"
	"slipway/pkg/renew"
	"slipway/pkg/state"
)

// Status is how a cluster is.
type Status struct {
	Cluster string         `json:"cluster"`
	Hosts   []*HostStatus  `json:"hosts"`
	Images  []*ImageStatus `json:"images"`
	// Drift is what applying the cluster's own spec would change.
	Drift []Change `json:"drift"`
	// Problems keep that spec from being planned.
	Problems plan.Problems `json:"problems,omitempty"`
	Notes    []string      `json:"notes,omitempty"`
}

// HostStatus is how one host is.
type HostStatus struct {
	Address string `json:"address"`
	Name    string `json:"name"`
	Role    string `json:"role"`
	// Trouble is empty for a host that is reached, joined and Ready, and serves if it is a master.
	Trouble string `json:"trouble,omitempty"`
	Version string `json:"version,omitempty"`
	// Etcd is healthy or down, on a master that runs it.
	Etcd         string        `json:"etcd,omitempty"`
	Certificates []Certificate `json:"certificates,omitempty"`
}

// Certificate is one of a host's.
type Certificate struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
	Names   []string  `json:"names,omitempty"`
}

// ImageStatus is how one image is.
type ImageStatus struct {
	Ref       string            `json:"ref"`
	Type      contract.Type     `json:"type"`
	IDs       map[string]string `json:"ids"`
	Installed bool              `json:"installed"`
	Releases  []kube.Release    `json:"releases,omitempty"`
	Workloads []kube.Workload   `json:"workloads,omitempty"`
}

// Healthy reports whether there is nothing for the operator to do.
func (s *Status) Healthy() bool {
	return len(s.Drift)+len(s.Problems) == 0 &&
		!slices.ContainsFunc(s.Hosts, func(h *HostStatus) bool { return h.Trouble != "" }) &&
		!slices.ContainsFunc(s.Images, func(i *ImageStatus) bool {
			return !i.Installed || slices.ContainsFunc(i.Workloads, func(w kube.Workload) bool { return w.Trouble != "" })
		})
}

// Keep makes a draft bring everything to the cluster's own spec, with its images as it has them.
func (d *Draft) Keep() {
	d.Whole = true
	for _, image := range d.state.Images {
		if image.Attempt != nil {
			d.pins[image.Repository] = &image.Attempt.Revision
		} else {
			d.pins[image.Repository] = image.Current
		}
	}
}

// Status looks at every host and workload.
func (s *Session) Status(ctx context.Context) (*Status, error) {
	if _, err := s.Existing(); err != nil {
		return nil, err
	}
	d, err := s.Draft()
	if err != nil {
		return nil, err
	}
	d.Keep()
	p, err := s.observe(ctx, d)
	if err != nil {
		return nil, err
	}
	status := &Status{Cluster: s.Name, Drift: []Change{}}
	if p.Plan, err = plan.Make(p.Input); err == nil {
		status.Notes = p.Notes
		status.Drift, err = s.Preview(ctx, p)
	}
	if err != nil && !errors.As(err, &status.Problems) {
		return nil, err
	}
	if status.Hosts, err = s.hostStatuses(ctx, p.Input); err != nil {
		return nil, err
	}
	for _, image := range s.State.Images {
		one, err := imageStatus(ctx, p.api, image)
		if err != nil {
			return nil, err
		}
		status.Images = append(status.Images, one)
	}
	return status, nil
}

// Certificates lists each host's, and needs neither the API nor an image.
func (s *Session) Certificates(ctx context.Context) ([]*HostStatus, error) {
	d, err := s.Draft()
	if err != nil {
		return nil, err
	}
	in := plan.Input{Spec: d.Spec, State: d.state, Hosts: map[string]*plan.Host{}}
	if err := s.observeHosts(ctx, &in, s.concerned(d, true)); err != nil {
		return nil, err
	}
	return s.hostStatuses(ctx, in)
}

func (s *Session) hostStatuses(ctx context.Context, in plan.Input) ([]*HostStatus, error) {
	var hosts []*HostStatus
	for _, was := range in.State.Hosts {
		hosts = append(hosts, hostStatus(in, was))
	}
	return hosts, fleet.Each(hosts, func(host *HostStatus) (err error) {
		if seen := in.Hosts[host.Address]; seen != nil && seen.Facts != nil {
			host.Certificates, err = s.readCertificates(ctx, host.Address)
		}
		return err
	})
}

func hostStatus(in plan.Input, was *state.Host) *HostStatus {
	host := &HostStatus{Address: was.Address, Name: was.NodeName, Role: clusterfile.RoleNode}
	seen := in.Hosts[was.Address]
	reached := seen != nil && seen.Facts != nil
	if was.Master {
		if host.Role = clusterfile.RoleMaster; in.Spec.Kubeadm.ExternalEtcd() == nil {
			host.Etcd = map[bool]string{true: "healthy", false: "down"}[reached && seen.Voting]
		}
	}
	var node kube.Node
	if in.Cluster != nil {
		node = in.Cluster.Nodes[was.NodeName]
	}
	switch host.Version = node.Version; {
	case !reached:
		host.Trouble = "unreachable"
	case !was.Joined:
		host.Trouble = "not joined"
	case was.Master && !seen.Serving:
		host.Trouble = "API down"
	case in.Cluster == nil:
		host.Trouble = "unknown"
	case !node.Ready:
		host.Trouble = "NotReady"
	}
	return host
}

func (s *Session) readCertificates(ctx context.Context, address string) ([]Certificate, error) {
	paths := append(plan.LeafCertificates(), plan.KubeletPKIDir+"/kubelet-client-current.pem", plan.PKIDir+"/ca.crt")
	files, err := s.Fleet.Reader(address).ReadFiles(ctx, paths...)
	var certificates []Certificate
	for _, file := range paths {
		if files[file] == nil {
			continue
		}
		cert, err := renew.Parse(files[file])
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", address, file, err)
		}
		name := strings.TrimPrefix(strings.TrimPrefix(file, plan.PKIDir+"/"), plan.KubeletPKIDir+"/")
		one := Certificate{Name: strings.TrimSuffix(name, path.Ext(name)), Expires: cert.NotAfter, Names: cert.DNSNames}
		for _, ip := range cert.IPAddresses {
			one.Names = append(one.Names, ip.String())
		}
		certificates = append(certificates, one)
	}
	return certificates, err
}

func imageStatus(ctx context.Context, api *kube.Client, image *state.Image) (*ImageStatus, error) {
	latest := image.Latest()
	status := &ImageStatus{Ref: latest.Image.Ref, Type: image.Type, IDs: latest.IDs, Installed: image.Attempt == nil, Releases: image.Releases}
	if api == nil {
		return status, nil
	}
	objects := image.Select(func(o state.Object) bool { return o.IsWorkload() })
	if image.Type == contract.Rootfs {
		objects = []kube.Object{kube.Proxy(), kube.DNS()}
	}
	for _, object := range objects {
		workload, err := api.Workload(ctx, object, 0)
		if err != nil {
			return nil, err
		}
		// An add-on that is not there was skipped.
		if image.Type != contract.Rootfs || workload.Exists() {
			status.Workloads = append(status.Workloads, workload)
		}
	}
	return status, nil
}
