package plan

import (
	"errors"
	"slices"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/kube"
	"slipway/pkg/node"
	"slipway/pkg/render"
	"slipway/pkg/ssh"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// Input is all that a plan follows from.
type Input struct {
	// Spec is what is wanted. With no hosts at all, the cluster is to be taken down.
	Spec  *clusterfile.Cluster
	Added state.Added
	// State is only read. A cluster that does not exist yet has a new one.
	State *state.State
	// Images are those of Spec, in its order.
	Images []*Image
	// Hosts has what was seen at each address that was visited.
	Hosts map[string]*Host
	// Cluster is nil if the API did not answer.
	Cluster *Cluster
	// Token lets hosts join during this run.
	Token string
	Options
}

// Options say how a change is to be made.
type Options struct {
	// Whole brings everything to the spec. Otherwise only the named hosts and images are at stake.
	Whole       bool
	NamedHosts  []string
	NamedImages []string
	// Again runs the named images' commands even if nothing about them has changed.
	Again bool
	// SkipFailed passes over the command at which an image's last attempt failed.
	SkipFailed bool
	// NoWait ends the run without waiting for nodes and workloads.
	NoWait bool
	// Batch is how many workers are changed at once.
	Batch int
	// DeleteData removes an application's volumes, CRDs and namespaces with it.
	DeleteData bool
	// Prune takes from hosts the container images and files that no installed image has.
	Prune bool
	// RenewCertificates issues every leaf certificate again.
	RenewCertificates bool
}

func (o Options) namesHost(address string) bool {
	return o.Whole || slices.Contains(o.NamedHosts, address)
}

func (o Options) namesImage(repository string) bool {
	return o.Whole || slices.Contains(o.NamedImages, repository)
}

// Image is one image of the spec, ready to be rendered.
type Image struct {
	// Revision is what to install, less its Inputs.
	state.Revision
	// Content has the image for each architecture among the hosts.
	Content map[string]Content
}

// Content is an image for one architecture.
type Content struct {
	*contract.Image
	*render.Prepared
}

// Repository is the image's identity.
func (i *Image) Repository() string { return contract.Repository(i.Image.Ref) }

// Host is what was seen at one address.
type Host struct {
	// Facts is nil if the host could not be reached, and Err says why.
	Facts *node.Facts
	Err   error
	// Undo is what an earlier run left for taking its hooks back.
	Undo *Undo
	// Drift lists, for each placed folder, the files that have been changed or removed since.
	Drift map[string][]string
	// Registry is what was placed in its registry folder.
	Registry tree.Tree
	// Names is the host's /etc/hosts.
	Names string
	// Serving says that its API server is ready, and Voting that its etcd is part of a quorum.
	Serving, Voting bool
}

// refusesUs tells a host that is on, and may well be at work, but cannot be logged in to.
func (h *Host) refusesUs() bool {
	fault, ok := errors.AsType[*ssh.Error](h.Err)
	return ok && fault.Fault != ssh.Unreachable
}

// Cluster is what the API said.
type Cluster struct {
	Nodes map[string]kube.Node
	// Lost is by repository.
	Lost map[string]Lost
}

// Lost is what an application installed and the cluster no longer has.
type Lost struct {
	Objects []string
	// NeedsCommands says that not all of it can be made again from its Helm releases.
	NeedsCommands bool
}
