// Package plan works out the steps that bring a cluster to its spec. It is pure: it reads
// only its Input and the images' files, and changes nothing.
package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"slipway/pkg/graph"
	"slipway/pkg/kubeadm"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// Plan is a graph of steps, with what the operator should know before they run.
type Plan struct {
	Steps []Step
	Notes []string
	// Losses are what would be wiped or deleted. The operator must agree to them.
	Losses []string
	// Unreached names the hosts that the plan should cover and cannot.
	Unreached []string
	// Links are the connections between hosts that must work before anything is changed.
	Links []Link
	// Masters are where the API can be asked, the leader first.
	Masters []Master
}

// Master is a host, with the address at which its API server listens there.
type Master struct {
	Host string
	API  netip.AddrPort
}

// Step is a piece of work.
type Step struct {
	graph.Step
	// Action is nil for a step that only records.
	Action Action
	// Record changes the state once the action has succeeded. If Durable, later steps wait until that is saved.
	Record  func(*state.State)
	Durable bool
	// Check marks a step that changes nothing.
	Check bool
}

// Changes returns the steps that change something.
func (p *Plan) Changes() []Step {
	return slices.DeleteFunc(slices.Clone(p.Steps), func(s Step) bool { return s.Check })
}

// Graph returns the steps for the scheduler.
func (p *Plan) Graph() []graph.Step {
	steps := make([]graph.Step, len(p.Steps))
	for i, step := range p.Steps {
		steps[i] = step.Step
	}
	return steps
}

// planner holds what one plan has worked out so far. Fields of the type graph.ID name the step that
// makes something true, and are empty where it is true already.
type planner struct {
	Input
	Plan
	problems Problems
	layout   Layout

	rootfs     *Image
	variants   map[string]*variant
	registry   tree.Tree
	registries map[*Image]tree.Tree
	options    kubeadm.Options
	settings   tree.Digest
	config     *kubeadm.Config
	proxy      []string

	members []*member
	leaving []*leaver
	// masterAddresses are the node addresses of the masters that stay.
	masterAddresses []string
	// leader is the master that acts for the cluster.
	leader *member
	// founding says that the masters start a control plane together.
	founding, salvaging bool
	founders            string

	accepted, removed, pushed, published, addons, token, rolled, installed graph.ID
	// serial is the last of the steps that must not overlap: changes to etcd and to running masters.
	serial graph.ID
}

// Make plans. If the spec cannot be reached from what was seen, the error is Problems, and the
// plan has at most Links, whose failures belong in the same report.
func Make(in Input) (*Plan, error) {
	p := &planner{Input: in, layout: LayoutOf(in.Spec), registries: map[*Image]tree.Tree{}}
	if len(in.Spec.Hosts) == 0 {
		p.takeDown()
		return &p.Plan, p.problems.err()
	}
	if p.examine(); len(p.problems) > 0 {
		return &Plan{Links: p.Links}, p.problems
	}
	for _, add := range []func(){
		p.accept, p.removeDead, p.clearHosts, p.placeFiles, p.installMasters, p.publish, p.installWorkers,
		p.roll, p.finishHosts, p.uninstall, p.runImages, p.removeLive, p.tidy, p.verify,
	} {
		add()
	}
	if len(p.problems) > 0 {
		return nil, p.problems
	}
	return &p.Plan, graph.Check(p.Graph())
}

// add appends a step on a host, or on the cluster if host is empty. Unless it is a Check, it also
// needs the spec to have been accepted.
func (p *planner) add(host, name, title string, do Action, needs ...graph.ID) *Step {
	id := graph.ID(cmp.Or(host, "cluster") + "/" + name)
	p.Steps = append(p.Steps, Step{Step: graph.Step{ID: id, Host: host, Title: title, Needs: known(append(slices.Clip(needs), p.accepted))}, Action: do})
	return &p.Steps[len(p.Steps)-1]
}

// The methods below complete the step that add has just returned.

func (s *Step) after(ids ...graph.ID) *Step {
	s.After = known(append(s.After, ids...))
	return s
}

func (s *Step) records(record func(*state.State)) *Step {
	s.Record = record
	return s
}

func (s *Step) recordsHost(m *member, record func(*state.Host)) *Step {
	return s.records(func(s *state.State) { record(s.Host(m.now.MachineID)) })
}

func (s *Step) durably() *Step {
	s.Durable = true
	return s
}

func (s *Step) check() *Step {
	s.Check = true
	return s
}

func known(ids []graph.ID) []graph.ID {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id graph.ID) bool { return id == "" })
	slices.Sort(ids)
	return slices.Compact(ids)
}

// gather makes one step that ends when all of ids have, so that n steps can wait for n others through 2n edges.
func (p *planner) gather(name string, ids []graph.ID) graph.ID {
	if ids = known(ids); len(ids) == 0 {
		return ""
	}
	return p.add("", name, "", nil).after(ids...).check().ID
}

// all is a step that succeeds once all of ids have.
func (p *planner) all(host, name string, ids ...graph.ID) graph.ID {
	if ids = known(ids); len(ids) <= 1 {
		return cmp.Or(ids...)
	}
	return p.add(host, name, "", nil, ids...).check().ID
}

func (p *planner) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

func (p *planner) lose(format string, args ...any) {
	p.Losses = append(p.Losses, fmt.Sprintf(format, args...))
}

// each collects one step from each of the members.
func each(members []*member, id func(*member) graph.ID) []graph.ID {
	ids := make([]graph.ID, len(members))
	for i, m := range members {
		ids[i] = id(m)
	}
	return ids
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
