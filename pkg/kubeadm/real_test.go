package kubeadm

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// TestRealKubeadm has each kubeadm in the folders of SLIPWAY_TEST_KUBEADM turn the files into manifests.
func TestRealKubeadm(t *testing.T) {
	folders := filepath.SplitList(os.Getenv("SLIPWAY_TEST_KUBEADM"))
	if len(folders) == 0 {
		t.Skip("SLIPWAY_TEST_KUBEADM names no folder that holds a kubeadm")
	}
	for _, folder := range folders {
		program := filepath.Join(folder, "kubeadm")
		version := strings.TrimSpace(string(must(exec.Command(program, "version", "-o", "short").Output())))
		for addresses, wanted := range map[string][]string{
			"10.0.0.1":         {"--advertise-address=10.0.0.1", "--listen-peer-urls=https://10.0.0.1:2380", "--cluster-cidr=100.64.0.0/10\n"},
			"fd00::1":          {"--advertise-address=fd00::1", "--initial-cluster=n1=https://[fd00::1]:2380", "--service-cluster-ip-range=fd00:10:96::/112"},
			"10.0.0.1,fd00::1": {"--cluster-cidr=100.64.0.0/10,fd00:100:64::/48"},
		} {
			t.Run(version+" "+addresses, func(t *testing.T) {
				manifests := runPhases(t, program, version, addresses)
				for _, want := range append(wanted, "--secure-port=8443", "--initial-cluster-state=existing", "--kube-api-qps=100", "--audit-log-maxage=30", "{text} #1") {
					if !strings.Contains(manifests, want) {
						t.Errorf("no %q in:\n%s", want, manifests)
					}
				}
			})
		}
	}
}

func runPhases(t *testing.T, program, version, addresses string) (manifests string) {
	root := t.TempDir()
	master, worker := sample(version, addresses)
	for name, content := range map[string][]byte{"master.yaml": master, "worker.yaml": worker, "discovery.conf": nil} {
		if err := os.WriteFile(filepath.Join(root, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, arguments := range []string{"init phase control-plane all --config /master.yaml", "init phase etcd local --config /master.yaml", "config migrate --old-config /worker.yaml"} {
		// With --rootfs and namespaces of its own, kubeadm sees neither this machine's files nor its network.
		cmd := exec.Command(program, append(strings.Fields(arguments), "--rootfs", root)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := cmd.CombinedOutput()
		if errors.Is(err, os.ErrPermission) {
			t.Skipf("this user may not make namespaces: %v", err)
		}
		// Of an unknown key kubeadm only warns.
		if err != nil || strings.Contains(string(output), "unmarshal") || strings.Contains(string(output), "unknown field") {
			t.Fatalf("kubeadm %s: %v\n%s", arguments, err, output)
		}
	}
	for _, name := range must(filepath.Glob(root + "/etc/kubernetes/manifests/*")) {
		manifests += string(must(os.ReadFile(name)))
	}
	return manifests
}
