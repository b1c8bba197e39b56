package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/graph"
	"slipway/pkg/kube"
	"slipway/pkg/node"
	"slipway/pkg/render"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// failer is what tests and property tests have in common.
type failer interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

// world is a cluster on paper: hosts whose facts follow the steps that are played on them.
type world struct {
	failer
	Input
}

var blankState = sync.OnceValues(state.New)

func newWorld(t failer, masters, workers int) *world {
	blank, err := blankState()
	if err == nil {
		blank, err = blank.Clone()
	}
	if err != nil {
		t.Fatal(err)
	}
	w := &world{t, Input{Spec: &clusterfile.Cluster{Name: "default"}, State: blank, Hosts: map[string]*Host{}, Options: Options{Whole: true}}}
	for i := 1; i <= masters+workers; i++ {
		w.addHost(i, i <= masters)
	}
	w.setImage(rootfsImage("v1.34.3", "amd64"))
	w.setImage(appImage("net:v1", "kubectl apply -f manifests"))
	return w
}

func addressOf(i int) string { return fmt.Sprintf("10.1.%d.%d", i/250, i%250+1) }

func (w *world) host(i int) *Host { return w.Hosts[addressOf(i)] }

func (w *world) addHost(i int, master bool) {
	role := clusterfile.RoleNode
	if master {
		role = clusterfile.RoleMaster
	}
	w.Spec.Hosts = append(w.Spec.Hosts, clusterfile.Host{Address: addressOf(i), Roles: []string{role}})
	if w.host(i) == nil {
		w.Hosts[addressOf(i)] = freshHost(fmt.Sprint("machine", i), fmt.Sprint("node", i), addressOf(i))
	}
}

func (w *world) dropHost(i int) {
	w.Spec.Hosts = slices.DeleteFunc(slices.Clone(w.Spec.Hosts), func(h clusterfile.Host) bool { return h.Address == addressOf(i) })
}

func (w *world) switchOff(i int) { w.Hosts[addressOf(i)] = &Host{Err: errors.New("no route to host")} }

func freshHost(machineID, name, address string) *Host {
	return &Host{Facts: &node.Facts{
		MachineID: machineID, Hostname: name, Arch: "amd64", Systemd: true, CPUs: 4, Memory: 8 << 30, ConntrackWritable: true,
		CgroupVersion: 2, Controllers: []string{"cpu", "cpuset", "memory", "pids"}, DefaultRoute4: "eth0",
		Interfaces: []node.Interface{{Name: "eth0", Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix(address + "/16")}}},
		Programs:   map[string]string{"bash": "/bin/bash"},
		Units:      map[string]node.Unit{}, Files: map[string]tree.Digest{}, Placed: map[string]tree.Digest{},
	}}
}

func filesOf(texts map[string]string) tree.Tree {
	var files tree.Tree
	for path, text := range texts {
		files = append(files, tree.Inline(path, 0o755, []byte(text)))
	}
	return tree.Overlay(files)
}

func rootfsImage(version, arch string) *contract.Image {
	return &contract.Image{
		Ref: "kubernetes:" + version, ID: "sha256:" + version + arch, Arch: arch,
		Labels: map[string]string{
			"sealos.io.type": "rootfs", "sealos.io.version": "v1beta1", "slipway.io/format": "1", "version": version,
			"check": "check.sh", "init": "init.sh", "init-registry": "init-registry.sh", "upgrade": "upgrade.sh", "clean": "clean.sh", "clean-registry": "clean-registry.sh",
		},
		Env:   map[string]string{"criData": "/var/lib/containerd"},
		Files: filesOf(map[string]string{"bin/kubeadm": version + arch, "etc/config.tmpl": "{{ .criData }}", "registry/" + version: "images"}),
	}
}

func appImage(ref string, commands ...string) *contract.Image {
	return &contract.Image{Ref: ref, ID: "sha256:" + ref, Arch: "amd64", Cmd: commands, Files: filesOf(map[string]string{"manifests/all.yaml": ref})}
}

// setImage puts an image, given for one or more architectures, in the place of its repository's or at the end.
func (w *world) setImage(variants ...*contract.Image) {
	w.Helper()
	image := &Image{Revision: state.Revision{Image: clusterfile.Image{Ref: variants[0].Ref}, IDs: map[string]string{}}, Content: map[string]Content{}}
	for _, variant := range variants {
		prepared, err := render.Prepare(variant, nil)
		if err != nil {
			w.Fatal(err)
		}
		image.IDs[variant.Arch], image.Content[variant.Arch] = variant.ID, Content{variant, prepared}
	}
	if i := slices.IndexFunc(w.Images, func(other *Image) bool { return other.Repository() == image.Repository() }); i >= 0 {
		w.Images[i] = image
	} else {
		w.Images = append(w.Images, image)
	}
}

// make plans as the engine would, on copies, so that recorded steps cannot reach back into the world.
func (w *world) make() (*Plan, error) {
	w.Helper()
	in, spec := w.Input, *w.Spec
	spec.Images = nil
	for _, image := range w.Images {
		image.Env = spec.Env
		spec.Images = append(spec.Images, image.Image)
	}
	var err error
	if in.State, err = w.State.Clone(); err != nil {
		w.Fatal(err)
	}
	in.Spec = &spec
	return Make(in)
}

func (w *world) plan() *Plan {
	w.Helper()
	p, err := w.make()
	if err != nil {
		w.Fatal(err)
	}
	return p
}

// refused checks that there is no plan, for a reason with each of the texts.
func (w *world) refused(texts ...string) {
	w.Helper()
	_, err := w.make()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			w.Fatalf("got %v, want a refusal with %q", err, text)
		}
	}
}

// converge plays a whole plan.
func (w *world) converge() *world {
	w.Helper()
	w.play(w.plan(), func(Step) bool { return false })
	return w
}

// play does each step but those for which fails is true, and those that need one that was not done.
func (w *world) play(p *Plan, fails func(Step) bool) {
	done := map[graph.ID]bool{}
	for _, step := range p.Steps {
		if slices.ContainsFunc(step.Needs, func(id graph.ID) bool { return !done[id] }) || fails(step) {
			continue
		}
		done[step.ID] = true
		if w.act(w.Hosts[step.Host], step.Action); step.Record != nil {
			step.Record(w.State)
			w.State.Serial++
		}
	}
}

// act changes the facts as an action would change the host or the cluster.
func (w *world) act(host *Host, action Action) {
	up := node.Unit{Exists: true, Active: true, Enabled: true}
	switch a := action.(type) {
	case Sequence:
		for _, next := range a {
			w.act(host, next)
		}
	case Claim:
		host.Facts.Claim = &a.Claim
	case Send:
		if host.Facts.Placed[a.Dir] = a.Files.Digest(); a.Dir == LayoutOf(w.Spec).Registry() {
			host.Registry = a.Files
		}
	case Tidy:
		for _, dir := range a.Dirs {
			delete(host.Facts.Placed, dir)
		}
	case Write:
		for _, file := range a.Files {
			if host.Facts.Files[file.Path] = tree.Sum(file.Data); file.Path == UndoPath {
				host.Undo = &Undo{Native: true}
			}
		}
	case Names:
		host.Names = ""
		for name, address := range a.Addresses {
			host.Names += address + " " + name + "\n"
		}
	case Run:
		if a.Argv[0] == "systemctl" && a.Argv[1] == "enable" {
			host.Facts.Units[a.Argv[len(a.Argv)-1]] = up
		}
	case ForgetJobs:
		host.Facts.Journal = where(host.Facts.Journal, func(job node.JobEntry) bool { return !strings.HasPrefix(job.Name, a.Prefix) })
	case Job:
		host.Facts.Journal = append(where(host.Facts.Journal, func(job node.JobEntry) bool { return job.Name != a.Name }), node.JobEntry{Name: a.Name, Key: a.Key, State: node.Done})
		if a.Name == hookJobs+"init" {
			for _, name := range []string{"kubelet", "containerd"} {
				host.Facts.Programs[name], host.Facts.Units[name] = name, up
			}
			for _, path := range runtimeFiles() {
				host.Facts.Files[path] = "installed"
			}
		}
	case AwaitAPI:
		host.Serving, host.Voting = true, true
		for _, component := range ControlPlane() {
			host.Facts.Files[manifestPath(component)] = "written"
		}
		if w.Cluster == nil {
			w.Cluster = &Cluster{Nodes: map[string]kube.Node{}}
		}
	case MarkNode:
		w.Cluster.Nodes[a.Name] = kube.Node{Ready: true, Marks: a.Wanted}
	case ChangeNode:
		if a.Change == Delete {
			delete(w.Cluster.Nodes, a.Name)
		}
	case Checkpoint:
		w.State.Checkpoint = &a.Checkpoint
	case Salvage:
		w.State.Seed = &state.Snapshot{Digest: "salvaged"}
	case Release:
		*host = *freshHost(host.Facts.MachineID, host.Facts.Hostname, host.Facts.Interfaces[0].Addresses[0].Addr().String())
	}
}

// describe lists a plan's steps with what they wait for, less the acceptance that all need.
func describe(p *Plan) string {
	var text strings.Builder
	for _, step := range p.Steps {
		fmt.Fprintf(&text, "%s: %s\n", step.ID, step.Title)
		if needs := where(step.Needs, func(id graph.ID) bool { return id != "cluster/accept" }); len(needs) > 0 {
			fmt.Fprintln(&text, "    needs", needs)
		}
		if len(step.After) > 0 {
			fmt.Fprintln(&text, "    after", step.After)
		}
	}
	for _, line := range slices.Concat(p.Losses, p.Notes) {
		fmt.Fprintln(&text, "!", line)
	}
	return strings.ReplaceAll(text.String(), ": \n", "\n")
}
