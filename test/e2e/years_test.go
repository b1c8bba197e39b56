package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"slipway/pkg/lab"
)

// served is a Service that should never fail a request, and a client of it that outlives drains.
const served = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: steady}
spec:
  replicas: 2
  selector: {matchLabels: {app: steady}}
  template:
    metadata: {labels: {app: steady}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: web
          image: busybox:1
          command: [sh, -c, "echo steady >/tmp/index.html && exec httpd -f -h /tmp"]
          readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}
---
{apiVersion: v1, kind: Service, metadata: {name: steady}, spec: {selector: {app: steady}, ports: [{port: 80}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: steady}, spec: {minAvailable: 1, selector: {matchLabels: {app: steady}}}}
`

func TestUpgradeResumesAndRollsBack(t *testing.T) {
	long(t)
	s := newSite(t, 5, lab.Options{})
	steady := s.build("steady", map[string]string{"Kubefile": "FROM scratch\nCOPY . .\n" + `CMD ["kubectl apply -f manifests"]`, "manifests/all.yaml": served})
	file := func(rootfs, more string) []string {
		return []string{"apply", "-f", s.clusterfile([]int{1, 2, 3}, []int{4, 5}, []string{rootfs, router, steady}, more)}
	}
	versions := func(s *site, want string) {
		s.Helper()
		s.prints(1, "kubectl get nodes -o jsonpath={.items[*].status.nodeInfo.kubeletVersion} | xargs -n1 | uniq", want)
		s.prints(1, "kubectl -n kube-system get pods -o jsonpath={.items[*].spec.containers[*].image} | xargs -n1 | grep '/kube-[acps]' | sed 's/.*://' | sort -u", want)
	}
	s.slipway(file(kubernetes133, "")...)

	s.step("what cannot work is refused before any change", func(s *site) {
		const stamp = "cksum /var/lib/slipway/cluster/state.json /etc/kubernetes/manifests/* /usr/bin/kubelet /var/lib/sealos/data/default/rootfs/bin/kubeadm"
		was := s.on(1, stamp)
		distant := s.build("distant", map[string]string{"Kubefile": "FROM " + kubernetes + "\nLABEL version=v1.35.0\n"})
		s.slipway("tag", distant, "slipway/kubernetes:e2e-distant")
		s.refuses(file("slipway/kubernetes:e2e-distant", ""), "v1.33.4", "v1.35.0")
		s.slipway("rmi", "slipway/kubernetes:e2e-distant", distant)
		gate := "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nfeatureGates: {DevicePluginCDIDevices: true, PodDisruptionConditions: true}\n"
		s.refuses(file(kubernetes, gate), "PodDisruptionConditions")
		s.prints(1, stamp, was)
		s.slipway("status")
	})
	s.step("an upgrade that is killed half way resumes, and no request fails", func(s *site) {
		address := s.on(1, "kubectl get service steady -o jsonpath={.spec.clusterIP}")
		s.on(4, `systemd-run --unit client bash -c 'while :; do curl -sf -m 5 `+address+` || echo failed; sleep 0.2; done >/tmp/requests'`)
		s.interrupt(file(kubernetes, ""), 2, "restart the control plane", func() {})
		s.slipway(file(kubernetes, "")...)
		s.on(4, "systemctl stop client")
		requests := s.on(4, "sort /tmp/requests | uniq -c")
		s.Log(requests)
		s.contains(requests, "steady")
		s.lacks(requests, "failed")
		versions(s, "v1.34.3")
		s.slipway("status")
	})
	s.step("rolled back, it is healthy on the old version", func(s *site) {
		s.on(1, "kubectl create configmap later")
		s.refuses([]string{"rollback"}, "is lost", "--force")
		s.slipway("rollback", "--force")
		s.prints(2, "kubectl get configmap later --ignore-not-found", "")
		s.finishLine(5)
		versions(s, "v1.33.4")
		s.slipway("status")
	})
}

func TestBackupAndRestore(t *testing.T) {
	long(t)
	s := newSite(t, 6, lab.Options{})
	hello := s.buildDir("hello", "../../applications/hello")
	backup, secret := filepath.Join(s.home, "cluster.backup"), s.file("passphrase", "correct horse\n")
	restore := func(more ...string) []string {
		return append([]string{"restore", backup, "--passphrase-file", secret, "--force"}, more...)
	}
	asBackedUp := func(s *site, master, nodes int) {
		s.Helper()
		s.prints(master, "kubectl get configmap earlier later --ignore-not-found -o name", "configmap/earlier")
		s.finishLine(nodes)
		s.eventually(master, "curl -sf -m 2 $(kubectl get service hello -o jsonpath={.spec.clusterIP})")
		s.on(master, "kubectl create configmap later")
	}
	s.slipway("run", kubernetes, router, hello, "--masters", s.addresses(1, 2, 3), "--nodes", s.addresses(4))
	s.on(1, "kubectl create configmap earlier")
	s.slipway("backup", "-o", backup, "--passphrase-file", secret)
	s.on(1, "kubectl create configmap later")

	s.step("a damaged backup is refused", func(s *site) {
		data, err := os.ReadFile(backup)
		s.must(err)
		data[len(data)/2] ^= 1
		s.refuses([]string{"restore", s.file("damaged", string(data)), "--passphrase-file", secret, "--force"}, "damaged")
		s.on(1, "kubectl get configmap later")
	})
	s.step("a cluster that has lost its quorum is restored on its survivors", func(s *site) {
		s.must(errors.Join(s.lab.Stop(s.Context(), 1), s.lab.Stop(s.Context(), 2)))
		s.slipway(restore("--masters", s.addresses(3), "--nodes", s.addresses(4))...)
		asBackedUp(s, 3, 2)
	})
	s.step("with every host destroyed, it is restored on new ones", func(s *site) {
		for host := 1; host <= 4; host++ {
			s.must(s.lab.Wipe(s.Context(), host))
		}
		s.forget()
		s.slipway(restore("--masters", s.addresses(5), "--nodes", s.addresses(6, 1))...)
		asBackedUp(s, 5, 3)
		s.slipway("status")
	})
}

func TestClusterMovesAndOutlivesItsCertificates(t *testing.T) {
	long(t)
	s := newSite(t, 4, lab.Options{})
	file := func() string { return s.clusterfile([]int{1, 2, 3}, []int{4}, []string{kubernetes, router}, "") }
	s.slipway("apply", "-f", file())

	s.step("moved to another subnet, it keeps its objects", func(s *site) {
		s.on(1, "kubectl create configmap packed")
		s.must(s.lab.Renumber(s.Context(), 88))
		s.contains(s.exits(2, "plan", "-f", file()), "node1 is renumbered from 10.77.0.11 to 10.88.0.11")
		s.slipway("apply", "-f", file())
		s.on(2, "kubectl get configmap packed")
		s.finishLine(4)
		s.slipway("status")
	})
	s.step("names are added to every API server", func(s *site) {
		s.slipway("cert", "--alt-names", "k8s.example.com")
		s.eventually(3, "curl -sf --cacert /etc/kubernetes/pki/ca.crt --resolve k8s.example.com:6443:127.0.0.1 https://k8s.example.com:6443/readyz")
		s.contains(s.slipway("plan", "-f", file()), "Nothing to change")
	})
	s.step("expired certificates are renewed by one command", func(s *site) {
		for master := 1; master <= 3; master++ {
			s.on(master, expire)
		}
		s.eventually(1, "kubectl get nodes 2>&1 | grep -E 'expired|refused'")
		s.contains(s.slipway("cert"), "expired")
		s.slipway("cert", "--renew")
		s.lacks(s.slipway("cert"), "expired")
		s.finishLine(4)
	})
	s.step("a master's timer renews what is due", func(s *site) {
		const serial = "cksum </etc/kubernetes/pki/apiserver.crt"
		s.prints(1, "systemctl is-active slipway-renew.timer; a=$("+serial+"); systemctl start slipway-renew; test \"$a\" = \"$("+serial+")\"", "active")
		s.on(1, expire+"; systemctl start slipway-renew")
		s.eventually(1, "kubectl get --raw /readyz")
	})
}

// expire has kubeadm issue a master's certificates again with a life of one second, and restarts what uses them.
const expire = `cd /var/lib/sealos/data/default/etc
	sed '/^certificateValidityPeriod/d; s/^kind: ClusterConfiguration/&\ncertificateValidityPeriod: 1s/' kubeadm-init.yaml >/tmp/short.yaml
	kubeadm certs renew all --config /tmp/short.yaml
	cp /etc/kubernetes/admin.conf /root/.kube/config
	crictl stop --timeout 0 $(crictl ps -q --name '^(etcd|kube-(apiserver|controller-manager|scheduler))$') || true`
