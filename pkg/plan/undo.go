package plan

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"slipway/pkg/contract"
	"slipway/pkg/node"
)

// The journal's names for a host's hooks, and for its kubeadm phases.
const (
	hookJobs = "hook/"
	joinJobs = "join/"
)

// Undo is kept on each host, so that it can be cleaned with no state and no image at hand.
type Undo struct {
	Version int      `json:"version"`
	Rootfs  string   `json:"rootfs"`
	Env     []string `json:"env"`
	// Lines has, for each hook that sets something up, the line that takes it back.
	Lines map[contract.Hook]string `json:"lines"`
	// Ranges are the pods' and the Services', whose routes go with the cluster.
	Ranges []netip.Prefix `json:"ranges"`
	// Native is false for a published image, whose hooks do not restore all that they change.
	Native bool `json:"native,omitempty"`
	// Adopted says that the hooks ran before Slipway kept a journal here.
	Adopted bool `json:"adopted,omitempty"`
}

func (p *planner) undoFile(m *member) node.File {
	undo := Undo{
		Version: 1, Rootfs: p.layout.Rootfs(), Env: p.environ(m.env), Lines: map[contract.Hook]string{},
		Ranges: slices.Concat(p.config.PodSubnets(), p.config.ServiceSubnets()),
		Native: p.rootfs.some().Native(), Adopted: m.was.Adopting || m.Undo != nil && m.Undo.Adopted,
	}
	for _, h := range m.hooks {
		if name, ok := h.name.Undo(); ok {
			undo.Lines[h.name] = p.hookLine(name, m.now.Arch)
		}
	}
	return node.File{Path: UndoPath, Data: encode(undo)}
}

// cleanHooks takes back the hooks that have been started on a host, and only those: a host that
// failed its check may have a container runtime of its own, which a clean hook would remove.
func cleanHooks(host *Host) Sequence {
	var clean Sequence
	if undo := host.Undo; undo != nil {
		_, placed := host.Facts.Placed[undo.Rootfs]
		for _, name := range []contract.Hook{contract.InitRegistry, contract.InitCRI, contract.Init} {
			started := undo.Adopted || host.Facts.Job(hookJobs+string(name)).State != "" || undo.Native && name == contract.InitRegistry
			if line := undo.Lines[name]; line != "" && started && placed {
				// A published hook may trip over what a partial install lacks.
				clean = append(clean, Run{Command: hookCommand(undo.Rootfs, line, undo.Env), Optional: !undo.Native})
			}
		}
		if undo.Adopted {
			clean = append(clean, sealosLeftovers(host))
		}
	}
	return append(clean, ForgetJobs{Prefix: hookJobs})
}

func hookCommand(rootfs, line string, env []string) node.Command {
	return node.Command{Argv: []string{"bash", "-c", line}, Dir: rootfs + "/scripts", Env: env}
}

// spoilt reports whether a job with the prefix has left the host half changed, or changed for other inputs.
func spoilt(facts *node.Facts, prefix, key string) bool {
	return slices.ContainsFunc(facts.Journal, func(job node.JobEntry) bool {
		return strings.HasPrefix(job.Name, prefix) && (job.Key != key || job.State == node.Failed || job.State == node.Interrupted)
	})
}

// unjoin takes a host's Kubernetes identity away. It removes only files that kubeadm makes, and leaves etcd's data.
func unjoin() Sequence {
	remove := []string{"rm", "-rf", "--one-file-system", "--", KubeletPKIDir, "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/cpu_manager_state", PKIDir + "/ca.crt"}
	for _, name := range []string{"admin", "super-admin", "controller-manager", "scheduler", "kubelet", "bootstrap-kubelet"} {
		remove = append(remove, path.Join(KubernetesDir, name+".conf"))
	}
	for _, component := range ControlPlane() {
		remove = append(remove, manifestPath(component))
	}
	return Sequence{ForgetJobs{Prefix: joinJobs}, StopPods{}, run(append(remove, leafFiles()...)...)}
}
