package plan

import (
	"path"

	"slipway/pkg/graph"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/state"
)

const podsDir = "/var/lib/kubelet/pods"

// takeOver ends what sealos left on a host that Slipway does in another way, once that other way works.
func (p *planner) takeOver(m *member) {
	if !m.was.Adopting {
		return
	}
	title := "leave lvscare, and remove the administrator's kubeconfig"
	do := Sequence{shell(dropNames, "/etc/hosts", kubeadm.APIName, m.env["registryDomain"], "lvscare.node.ip")}
	if m.master() {
		title = "leave sealos's names, and write kubeadm's configuration"
		do = append(do, p.configureFor(m, ForMaster, p.layout.MasterConfig()), shell(renamePods, kubeadm.APIName, m.ip().String(), podsDir))
	} else {
		do = append(do, shell(renamePods, kubeadm.APIName, "127.0.0.1", podsDir), dropAdminKubeconfigs(m.Host), run("rm", "-f", "--", manifestPath("kube-sealos-lvscare")))
	}
	// Every registry must serve before a host stops knowing the one that sealos ran.
	needs := each(p.presentMasters(), func(m *member) graph.ID { return m.registry })
	p.add(m.address(), "take-over", title, do, append(needs, m.runtime, m.named)...).recordsHost(m, func(h *state.Host) { h.Adopting = false })
}

// sealosLeftovers removes what sealos itself would have, rather than a hook, when it gave a host back.
func sealosLeftovers(host *Host) Sequence {
	remove := []string{"rm", "-rf", "--one-file-system", "--"}
	for _, user := range usersOf(host) {
		remove = append(remove, path.Join(user.Home, ".sealos", host.Facts.Claim.Cluster))
	}
	link := run("find", "/var/lib/registry", "-maxdepth", "0", "-lname", host.Undo.Rootfs+"/registry", "-delete")
	link.Optional = true // only one host has it
	return Sequence{dropAdminKubeconfigs(host), run(remove...), link}
}

func usersOf(host *Host) []node.User { return adminUsers(&member{Host: host}) }

func dropAdminKubeconfigs(host *Host) Run {
	args := []string{PKIDir + "/ca.crt"}
	for _, user := range usersOf(host) {
		args = append(args, user.Home+"/.kube/config")
	}
	return shell(dropKubeconfigs, args...)
}

func shell(script string, args ...string) Run {
	return run(append([]string{"bash", "--norc", "-euc", script, "bash"}, args...)...)
}

// These scripts write in place: /etc/hosts and a pod's copy of it are often bind mounts.
const (
	// dropNames takes names out of those lines of the hosts file $1 that are not Slipway's, or a resolver would offer both addresses.
	dropNames = `text=$(awk -v names=" ${*:2} " '/# slipway$/ || /^[ \t]*#/ { print; next }
	{ kept = ""; found = 0; for (i = 2; i <= NF; i++) if (index(names, " " $i " ")) found = 1; else kept = kept " " $i }
	!found { print } found && kept != "" && kept !~ /^ #/ { print $1 kept }' "$1")
printf '%s\n' "$text" >"$1"`

	// renamePods points the name $1 at $2 in those pods of the folder $3 that are on the host's network,
	// as kube-proxy is: they were given a copy of /etc/hosts when they started.
	renamePods = `for file in "$3"/*/etc-hosts; do
	grep -qs '^# Kubernetes-managed hosts file (host network)' "$file" || continue
	text=$(awk -v name="$1" -v to="$2" '!/^#/ { for (i = 2; i <= NF; i++) if ($i == name) $1 = to } 1' "$file")
	printf '%s\n' "$text" >"$file"
done`

	// dropKubeconfigs removes those of the files that hold only the administrator of the cluster whose authority is $1.
	dropKubeconfigs = `[ -e "$1" ] || exit 0
authority=$(base64 -w0 "$1")
for file in "${@:2}"; do
	if grep -qsF "$authority" "$file" && [ "$(sed -n 's/^ *user: \(.\)/\1/p' "$file")" = kubernetes-admin ]; then rm -- "$file"; fi
done`
)
