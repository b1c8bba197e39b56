package plan

import (
	"cmp"
	"path"
)

// protect adds to a claim what a published image's hooks overwrite and remove without looking.
func protect(claim Claim, m *member) Claim {
	claim.SetAside = []string{cmp.Or(m.env["registryConfig"], "/etc/registry"), "/etc/containerd", "/opt/containerd", "/var/lib/nerdctl"}
	claim.Preserve = append(claim.Preserve,
		"/etc/sysctl.conf", "/etc/sysctl.d/k8s.conf", "/etc/security/limits.conf", "/etc/crictl.yaml", "/etc/docker/daemon.json",
		"/etc/registry.yml", "/var/lib/image-cri-shim", unitDir+"/multi-user.target.wants/kubelet.service")
	for _, name := range []string{"lsof", "runc", "crun", "nerdctl", "ctr"} {
		claim.Preserve = append(claim.Preserve, path.Join(binDir(m), name))
	}
	for _, file := range m.files.Sub("bin") {
		claim.Preserve = append(claim.Preserve, path.Join(binDir(m), file.Path))
	}
	return claim
}

func binDir(m *member) string { return cmp.Or(m.env["BIN_DIR"], "/usr/bin") }

// replacePublished upgrades a published image, which has no hook for that. Its container runtime stays as it is.
func (p *planner) replacePublished(m *member) Sequence {
	var do Sequence
	install := func(from, mode, to string) {
		if _, ok := m.files.Find(from); ok {
			do = append(do, run("install", "-D", "-m", mode, "--", path.Join(p.layout.Rootfs(), from), to))
		}
	}
	for _, name := range []string{"kubeadm", "kubelet", "kubectl", "crictl"} {
		install("bin/"+name, "0755", path.Join(binDir(m), name))
	}
	const dropIn = "/kubelet.service.d/10-kubeadm.conf"
	install("etc/systemd/system"+dropIn, "0644", unitDir+dropIn)
	install("etc/10-kubeadm.conf", "0644", unitDir+dropIn)
	install("cri/image-cri-shim", "0755", path.Join(binDir(m), "image-cri-shim"))
	install("etc/image-cri-shim.yaml", "0600", "/etc/image-cri-shim.yaml")
	return append(do, run("systemctl", "daemon-reload"), Run{Command: run("systemctl", "try-restart", "image-cri-shim").Command, Optional: true})
}
