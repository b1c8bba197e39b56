package e2e

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"slipway/pkg/lab"
)

const password = "s3cret pa$$'word"

// TestLifeOfACluster follows one cluster from bad input to reset, as a user with a password would.
func TestLifeOfACluster(t *testing.T) {
	s := newSite(t, 4, lab.Options{RootPassword: password})
	s.on(2, "mkdir /var/lib/registry && echo mine >/var/lib/registry/notes")
	s.on(3, "echo 'DenyUsers root' >/etc/ssh/sshd_config.d/no-root.conf && systemctl restart ssh")
	before := []string{1: s.picture(1), 2: s.picture(2), 3: s.picture(3), 4: s.picture(4)}
	greeter := s.build("greeter", map[string]string{
		"Kubefile":                     "FROM scratch\nCOPY . .\nENV WORD=hello\n" + `CMD ["kubectl apply -f manifests", "echo ran >>/root/greeter-ran"]`,
		"manifests/greeting.yaml.tmpl": "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {word: {{ .WORD }}}}\n",
	})
	hello := s.buildDir("hello", "../../applications/hello")
	login := "  ssh: {passwd: \"" + password + "\", pk: /dev/null}\n"
	// Host 3 has a login of its own, which leaves the file with it.
	file := func(workers []int, env string) string {
		third := ""
		if slices.Contains(workers, 3) {
			third = "    - {ips: [" + s.addresses(3) + "], roles: [node], ssh: {user: ops, pk: " + s.lab.KeyFile() + "}}\n"
		}
		workers = slices.DeleteFunc(workers, func(host int) bool { return host == 3 })
		return s.clusterfile([]int{1}, workers, []string{kubernetes, router, greeter, hello}, third+login+env)
	}

	s.step("bad input changes no host", func(s *site) {
		hosts := []string{"--masters", s.addresses(1), "--nodes", s.addresses(2)}
		run := func(args ...string) []string { return append(append([]string{"run"}, args...), hosts...) }
		broken := s.build("broken", map[string]string{"Kubefile": "FROM scratch\nCOPY . .\n", "etc/a.tmpl": "one\n{{ .UNSET }}\n"})
		escaping := s.file("escape.yaml", "apiVersion: apps.sealos.io/v1beta1\nkind: Config\nmetadata: {name: x}\nspec: {path: ../../etc/passwd, data: x}\n")
		s.refuses(run(kubernetes, "localhost/absent:v1"), "localhost/absent:v1", "build or load it first")
		s.refuses(run(kubernetes, broken), "etc/a.tmpl", "UNSET")
		s.refuses(run(kubernetes, "--config-file", escaping), "../../etc/passwd")
		s.refuses(run(kubernetes, "-p", "wrong", "-i", "/dev/null"), "login refused")
		s.refuses(run(router), "no image brings Kubernetes")
		s.refuses([]string{"run", kubernetes, "--masters", s.addresses(1), "--nodes", "10.77.0.99"}, "10.77.0.99", "cannot reach")
		s.contains(s.exits(2, "plan", "-f", file([]int{2, 3}, "")), "send the rootfs (", "join the cluster")
		s.asBefore(1, before[1])
		s.asBefore(2, before[2])
	})
	s.step("apply reaches the finish line", func(s *site) {
		s.slipway("apply", "-f", file([]int{2, 3}, ""))
		s.finishLine(3)
		s.prints(2, "curl -s "+s.on(1, "kubectl get service hello -o jsonpath={.spec.clusterIP}")+" | grep -c 'Hello from Slipway'", "1")
	})
	s.step("applying again changes nothing", func(s *site) {
		const stamp = "cksum /var/lib/slipway/cluster/state.json /root/greeter-ran"
		was := s.on(1, stamp)
		s.contains(s.slipway("plan", "-f", file([]int{2, 3}, "")), "Nothing to change")
		s.contains(s.slipway("apply", "-f", file([]int{2, 3}, "")), "Nothing to change")
		s.prints(1, stamp, was)
		s.slipway("status")
	})
	s.step("a changed variable runs its applications again", func(s *site) {
		changed := file([]int{2, 3}, "  env: [WORD=ahoy]\n")
		s.contains(s.exits(2, "plan", "-f", changed), "-{apiVersion", "word: ahoy")
		s.prints(1, "kubectl get configmap greeting -o jsonpath={.data.word}", "hello")
		s.slipway("apply", "-f", changed)
		s.prints(1, "kubectl get configmap greeting -o jsonpath={.data.word}; wc -l </root/greeter-ran", "ahoy2")
		s.contains(s.on(1, "kubectl get daemonset probe"), "probe") // what run brought stays
	})
	s.step("drift is reported and repaired", func(s *site) {
		s.on(1, "kubectl delete configmap greeting; kubectl delete deployment hello")
		s.on(2, "systemctl stop slipway-proxy; rm /etc/slipway/proxy.json")
		s.contains(s.exits(2, "status"), "configmaps default/greeting", "deployments.apps default/hello", "point the proxy at the masters")
		s.slipway("apply", "-f", file([]int{2, 3}, "  env: [WORD=ahoy]\n"))
		s.on(1, "kubectl get configmap/greeting deployment/hello")
		s.eventually(2, "curl -skf https://apiserver.cluster.local:6443/readyz")
	})
	s.step("a second operation is refused, naming the holder", func(s *site) {
		slow := s.build("slow", map[string]string{"Kubefile": "FROM scratch\n" + `CMD ["until [ -e /tmp/go ]; do sleep 0.1; done; echo once >>/tmp/slow"]`})
		first, output := s.start("run", slow)
		s.awaitOutput(output, "until [")
		s.refuses([]string{"run", greeter}, "another operation", "slipway run")
		s.must(os.Rename(filepath.Join(s.home, "clusters"), filepath.Join(s.home, "elsewhere")))
		s.refuses([]string{"run", greeter, "--via", s.addresses(1)}, "slipway run")
		s.must(first.Process.Kill())
		s.lacks(first.Wait().Error(), "exit status")
		// The dead holder's lock frees itself, and the command that outlived it is not run twice.
		s.forget()
		s.on(1, "touch /tmp/go")
		s.slipway("run", slow, "--via", s.addresses(1))
		s.prints(1, "cat /tmp/slow", "once")
	})
	s.step("another machine, with a blank state and no images, adds and removes a worker in one apply", func(s *site) {
		s.forget()
		s.slipway("uninstall", "e2e/probe", "--force", "--via", file([]int{2, 3}, ""))
		s.must(os.Truncate(filepath.Join(s.home, "clusters", "default", "state.json"), 0))
		args := append([]string{"apply", "-f", file([]int{2, 4}, "  env: [WORD=ahoy]\n")}, s.emptyStore()...)
		s.refuses(args, s.addresses(3), "is wiped", "--force", "is read from "+s.addresses(1))
		s.slipway(append(args, "--force")...)
		s.prints(1, "kubectl get nodes -o name | xargs", "node/node1 node/node2 node/node4")
		s.asBefore(3, before[3])
		s.finishLine(3)
	})
	s.step("secrets stay secret", func(s *site) {
		report := filepath.Join(s.home, "report.tar.gz")
		s.slipway("diagnose", "-o", report)
		diagnosis := unpacked(s, report)
		s.contains(diagnosis, "node4", "kube-apiserver")
		s.lacks(diagnosis, password, "PRIVATE KEY")
		s.lacks(readableByOthers(s, filepath.Join(s.home, "clusters"))+allText(s, filepath.Join(s.home, "logs")), password)
		for _, host := range []int{1, 2, 4} {
			s.prints(host, "grep -rlsF 's3cret pa' /etc /root /run/slipway* /var/log /var/lib/slipway/cluster /var/lib/sealos/data/default/etc /proc/*/cmdline | grep -v ^/proc/ || true", "")
		}
		s.prints(2, "grep -rlsE 'client-key-data|BEGIN (EC|RSA) PRIVATE' /etc/kubernetes /etc/slipway /root /var/lib/slipway/cluster /var/lib/sealos/data/default/etc || true", "")
	})
	s.step("exec, scp and kubeconfig work", func(s *site) {
		s.slipway("scp", "-r", "node", s.file("note", "copied"), "/tmp/note")
		s.contains(s.slipway("exec", "-r", "node", `cat /tmp/note; echo ' {"a":"b c"}'`), s.addresses(4)+`: copied {"a":"b c"}`)
		config := filepath.Join(s.home, "kubeconfig")
		s.slipway("kubeconfig", "-o", config)
		s.slipway("scp", "--ips", s.addresses(1), config, "/tmp/kubeconfig")
		s.prints(1, "kubectl --kubeconfig /tmp/kubeconfig auth can-i delete nodes 2>/dev/null", "yes")
	})
	s.step("reset leaves the hosts as they were found, and they can be used again", func(s *site) {
		s.refuses([]string{"reset", "--nodes", s.addresses(2), "--force"}, "slipway delete")
		s.refuses([]string{"delete", "--masters", s.addresses(1), "--force"}, "last master")
		s.on(1, "rm /root/greeter-ran")
		s.slipway("reset", "--force")
		for host := 1; host <= 4; host++ {
			s.asBefore(host, before[host])
		}
		s.slipway("reset", "--force", "--masters", s.addresses(1))
		s.slipway("run", kubernetes, router, "e2e/probe", "-e", "NODES=3", "--masters", s.addresses(2), "--nodes", s.addresses(1, 4))
		s.prints(2, "cat /var/lib/registry/notes", "mine")
	})
}

func unpacked(s *site, path string) string {
	s.Helper()
	file, err := os.Open(path)
	s.must(err)
	defer file.Close()
	plain, err := gzip.NewReader(file)
	s.must(err)
	var all strings.Builder
	for archive := tar.NewReader(plain); ; {
		if _, err := archive.Next(); errors.Is(err, io.EOF) {
			return all.String()
		}
		_, err = io.Copy(&all, archive)
		s.must(err)
	}
}

func allText(s *site, dir string) string { return textOf(s, dir, 0o777) }

func readableByOthers(s *site, dir string) string { return textOf(s, dir, 0o044) }

// textOf joins the files under dir that have one of the permissions.
func textOf(s *site, dir string, permissions os.FileMode) string {
	s.Helper()
	var all []byte
	s.must(filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err != nil || !info.Mode().IsRegular() || info.Mode()&permissions == 0 {
			return err
		}
		text, err := os.ReadFile(path)
		all = append(all, text...)
		return err
	}))
	return string(all)
}
