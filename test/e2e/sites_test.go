package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"slipway/pkg/lab"
)

// sitePackages are the programs of real sites, for the labs that need any of them.
const sitePackages = "chrony,docker-registry,etcd-server,firewalld,tinyproxy,ufw"

// nodeAddresses prints each node's addresses.
const nodeAddresses = `kubectl get nodes -o jsonpath='{.items[*].status.addresses[?(@.type=="InternalIP")].address}'`

// TestHardenedSite has a sudo user with a password, a jump host, another SSH port, the cluster on
// the network without a default route, and its data on another disk.
func TestHardenedSite(t *testing.T) {
	long(t)
	s := newSite(t, 2, lab.Options{JumpHost: true, SecondNetwork: true, OpsPassword: password})
	patch := s.packagesPatch()
	var before [3]string
	for host := 1; host <= 2; host++ {
		s.on(host, `echo 'Port 2222' >/etc/ssh/sshd_config.d/port.conf && systemctl restart ssh && rm /{root,home/ops}/.ssh/authorized_keys
			mkdir /var/tmp/disk /data && mount --bind /var/tmp/disk /data && echo mine >/data/notes`)
		before[host] = s.picture(host)
	}
	file := s.clusterfile([]int{1}, nil, []string{kubernetes, router}, `
    - {ips: [10.77.0.12], roles: [node], nodeName: gpu-1, labels: {node-role.kubernetes.io/gpu: "", zone: b}, taints: ["zone=b:PreferNoSchedule"]}
  nodeAddress: eth1
  site: {timeZone: Asia/Tokyo, dataDir: /data/slipway}
`)
	s.slipway("apply", "-f", file, "-u", "ops", "--passwd-file", s.file("password", password), "--port", "2222", "--jump", "10.76.0.10")

	s.Run("later commands remember the way in", func(t *testing.T) {
		s := s.with(t)
		s.finishLine(2)
		s.contains(s.slipway("exec", `id -un; echo '{"a":"b c"}'`), "10.77.0.12: root", `10.77.0.12: {"a":"b c"}`)
		s.contains(s.slipway("plan", "-f", file), "Nothing to change")
	})
	s.Run("the user has a kubeconfig, and can read no password", func(t *testing.T) {
		s := s.with(t)
		s.prints(1, "runuser -l ops -c 'kubectl auth can-i delete nodes 2>/dev/null'", "yes")
		s.prints(2, "runuser -u ops -- grep -rlsIE 'Authorization = .Basic [A-Za-z0-9]|s3cret pa' /data /etc /var/lib/slipway || true", "")
	})
	s.Run("a tunnel carries the API", func(t *testing.T) { s.with(t).contains(s.with(t).throughTunnel("/api/v1/nodes"), "gpu-1") })
	s.Run("the node address reaches the kubelet, the API server and etcd", func(t *testing.T) {
		s := s.with(t)
		s.prints(1, nodeAddresses, "10.78.0.12 10.78.0.11")
		s.prints(1, "kubectl get endpointslice kubernetes -o jsonpath='{.endpoints[*].addresses[*]}'", "10.78.0.11")
		s.prints(1, "ss -Hltn 'sport = :2380' | awk '{print $4}'", "10.78.0.11:2380")
		s.lacks(s.on(2, "ip route show proto 17; cat /etc/slipway/proxy.json"), "10.77.")
	})
	s.Run("labels, taints and the time zone are set", func(t *testing.T) {
		s := s.with(t)
		s.prints(1, "kubectl get nodes -l zone=b,node-role.kubernetes.io/gpu -o jsonpath='{.items[*].spec.taints[*].effect}'", "PreferNoSchedule")
		s.prints(2, "date +%Z", "JST")
	})
	s.Run("the data folder holds the bulk", func(t *testing.T) {
		s := s.with(t)
		for host := 1; host <= 2; host++ {
			s.on(host, `test -d /data/slipway/containerd && test ! -e /var/lib/containerd && du -sxm --exclude=/var/lib/etcd /var/lib | awk '{print} $1 > 50 {exit 1}'`)
		}
	})
	s.Run("a patch image installs packages offline", func(t *testing.T) {
		s := s.with(t)
		s.slipway("run", patch)
		s.prints(2, "dpkg-query -Wf '${Status}' site-tool", "install ok installed")
		for host := 1; host <= 2; host++ {
			s.on(host, "dpkg --purge site-tool site-library")
		}
	})
	s.Run("reset leaves the hosts and the data folder as found", func(t *testing.T) {
		s := s.with(t)
		s.slipway("reset", "--force")
		withoutDpkg := func(picture string) string { return dpkgFiles.ReplaceAllString(picture, "") }
		for host := 1; host <= 2; host++ {
			s.prints(host, "find /data", "/data\n/data/notes")
			if got := withoutDpkg(s.picture(host)); got != withoutDpkg(before[host]) {
				s.asBefore(host, before[host])
			}
		}
	})
}

var dpkgFiles = regexp.MustCompile(`(?m)^/var/lib/dpkg/.*\n`)

// packagesPatch builds the manual's patch image, with a package that needs another.
func (s *site) packagesPatch() string {
	s.Helper()
	files := map[string]string{"Kubefile": "FROM scratch\nLABEL sealos.io.type=patch\nCOPY packages packages\n" + `CMD ["dpkg -i packages/*.deb"]`}
	for name, depends := range map[string]string{"site-tool": "site-library", "site-library": "libc6"} {
		deb, err := base64.StdEncoding.DecodeString(s.on(1, fmt.Sprintf(`cd /tmp && mkdir -p %[1]s/DEBIAN &&
			printf 'Package: %[1]s\nVersion: 1\nArchitecture: all\nDepends: %[2]s\nMaintainer: none\nDescription: a test\n' >%[1]s/DEBIAN/control &&
			dpkg-deb -b %[1]s >/dev/null && base64 %[1]s.deb`, name, depends)))
		s.must(err)
		files["packages/"+name+".deb"] = string(deb)
	}
	return s.build("packages", files)
}

// throughTunnel fetches a path of the API with the kubeconfig of kubeconfig --tunnel.
func (s *site) throughTunnel(path string) string {
	s.Helper()
	file := filepath.Join(s.home, "tunnel.conf")
	tunnel, output := s.start("kubeconfig", "--tunnel", "-o", file)
	s.awaitOutput(output, "The API is at")
	config, err := clientcmd.BuildConfigFromFlags("", file)
	s.must(err)
	config.Dial = s.lab.DialContext
	client, err := rest.HTTPClientFor(config)
	s.must(err)
	response, err := client.Get(config.Host + path)
	s.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, tunnel.Process.Signal(os.Interrupt), tunnel.Wait()))
	return string(body)
}

// TestIPv6OnlyWithAPrivateRegistry also takes its hosts from Terraform.
func TestIPv6OnlyWithAPrivateRegistry(t *testing.T) {
	long(t)
	s := newSite(t, 3, lab.Options{IPv6Only: true, Packages: sitePackages})
	ca := s.certify(3)
	s.startPrivateRegistry(3)
	s.resolve("fd77::13 site.test", 1, 2)
	registry := func(trust string) string {
		return s.file("Clusterfile", fmt.Sprintf(`{apiVersion: apps.sealos.io/v1beta1, kind: Cluster, metadata: {name: default}, spec: {image: [%s, %s],
			site: {privateRegistry: {address: "site.test:5443", namespace: clusters/edge, username: robot, password: %s, %s}}}}`,
			kubernetes, router, strconv.Quote(password), trust))
	}
	terraform := func(workers string) string {
		return s.file("tf.json", `{"slipway_hosts": {"sensitive": false, "value": [
			{"ips": ["fd77::11"], "roles": ["master"]}, {"ips": [`+workers+`], "roles": ["node"]}]}}`)
	}
	file := registry("ca: " + ca)
	s.slipway("apply", "-f", file, "--tfjson", terraform(`"[fd77::12]:22"`))
	s.finishLine(2)
	s.prints(1, nodeAddresses, "fd77::11 fd77::12")
	s.on(1, "test ! -e /usr/bin/registry && ! grep -rE 'fd77::11:[0-9]{4}' /etc/kubernetes /etc/slipway")
	s.contains(s.on(2, "cat /etc/slipway/proxy.json"), "[fd77::11]:6443")
	s.contains(s.on(3, "find /var/lib/docker-registry -name _manifests"), "/clusters/edge/")

	s.Run("a changed count becomes a plan", func(t *testing.T) {
		s := s.with(t)
		s.contains(s.slipway("plan", "-f", file, "--tfjson", terraform(`"[fd77::12]:22"`)), "Nothing to change")
		s.contains(s.exits(2, "plan", "-f", file, "--tfjson", terraform(`"[fd77::12]:22", "fd77::13"`)), "fd77::13", "join the cluster")
		s.contains(s.exits(2, "plan", "-f", file, "--tfjson", terraform("")), "fd77::12 (node2) is wiped")
	})
	s.Run("insecure takes the place of the authority", func(t *testing.T) {
		s := s.with(t)
		s.slipway("apply", "-f", registry("insecure: true"), "--tfjson", terraform(`"[fd77::12]:22"`))
		s.on(2, "test ! -e /etc/containerd/certs.d/_default/ca.crt && crictl pull busybox:1")
		s.on(1, "kubectl get --raw /api/v1/nodes/node2/proxy/healthz")
	})
}

// TestDualStackBehindFirewalls has no default route either, as is common offline.
func TestDualStackBehindFirewalls(t *testing.T) {
	long(t)
	s := newSite(t, 2, lab.Options{NoDefaultRoute: true, Packages: sitePackages})
	s.on(1, "systemctl enable --now firewalld && firewall-cmd --state")
	s.on(2, "systemctl enable ufw && ufw allow 22/tcp && ufw --force enable")
	rules := []string{1: "firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones", 2: "ufw status verbose"}
	before := []string{1: s.on(1, rules[1]), 2: s.on(2, rules[2])}
	s.slipway("apply", "-f", s.clusterfile([]int{1}, []int{2}, []string{kubernetes, router}, `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
networking: {podSubnet: "10.244.0.0/16,fd00:244::/48", serviceSubnet: "10.96.0.0/22,fd00:96::/112"}
`))
	s.finishLine(2)
	s.prints(1, nodeAddresses, "10.77.0.11 fd77::11 10.77.0.12 fd77::12")
	s.on(1, `kubectl create -f - <<<'{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web6"},
		"spec": {"ipFamilies": ["IPv6"], "selector": {"app": "web"}, "ports": [{"port": 80}]}}'`)
	s.eventually(1, `for pod in $(kubectl get pods -l app=probe -o name); do kubectl exec $pod -- timeout 2 wget -qO- http://web6.default.svc.cluster.local. || exit; done`)

	fromHost := s.on(1, `kubectl get service web web6 -o jsonpath='curl -sfm2 {.items[0].spec.clusterIP} && curl -sfgm2 [{.items[1].spec.clusterIP}]'`)
	s.step("hosts reach ClusterIPs, also after a reboot", func(s *site) {
		s.eventually(1, fromHost)
		s.must(errors.Join(s.lab.Stop(s.Context(), 2), s.lab.Start(s.Context(), 2)))
		s.eventually(2, fromHost)
	})
	s.step("the firewalls stay on, and reset takes their rules back", func(s *site) {
		s.contains(s.on(1, "firewall-cmd --state; firewall-cmd --list-ports")+s.on(2, rules[2]), "running", "6443/tcp", "Status: active", "10250/tcp")
		s.slipway("reset", "--force")
		for host := 1; host <= 2; host++ {
			s.prints(host, rules[host], before[host])
			s.lacks(s.on(host, "ip route; ip -6 route"), "10.96.", "fd00:")
		}
	})
}

// TestPreflight starts no cluster.
func TestPreflight(t *testing.T) {
	s := newSite(t, 3, lab.Options{SecondNetwork: true})
	s.on(1, "systemd-run -q socat TCP-LISTEN:10259,fork /dev/null")
	s.on(2, `systemd-run -q socat TCP-LISTEN:10250,fork /dev/null; install /bin/true /usr/bin/dockerd; rm /usr/share/zoneinfo/Asia/Tokyo
		mkdir /data; mount -t tmpfs -o size=20m full /data; ip address add 10.79.0.12/24 dev eth1; ip address add 10.80.0.12/24 dev eth1`)
	s.on(3, "ip route add prohibit 10.78.0.11/32")
	s.eventually(2, "ss -ltn | grep :10250")
	before := []string{1: s.picture(1), 2: s.picture(2), 3: s.picture(3)}
	file := s.clusterfile([]int{1}, []int{2, 3}, []string{kubernetes, router}, `    - {ips: [10.77.0.99], roles: [node]}
  nodeAddress: eth1
  site: {timeZone: Asia/Tokyo, dataDir: /data/slipway}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer: {extraArgs: [{name: audit-policy-file, value: /etc/kubernetes/site-audit.yaml}]}
`)
	report := s.exits(1, "apply", "-f", file)
	s.Log(report)
	s.contains(report,
		"port 10259 is in use", "lacks the audit policy /etc/kubernetes/site-audit.yaml",
		"[10.78.0.12 (eth1) 10.79.0.12 (eth1) 10.80.0.12 (eth1)]; set `nodeAddress`", "port 10250 is in use",
		"container runtime: /usr/bin/dockerd", "time zone Asia/Tokyo", "the disk of /data/slipway/data/default has 21MB free",
		"cannot reach the master 10.77.0.11 at 10.78.0.11:6443", "10.77.0.99")
	for host := 1; host <= 3; host++ {
		s.asBefore(host, before[host])
	}

	s.on(3, "rm /etc/ssh/ssh_host_ed25519_key* && ssh-keygen -qt ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key && systemctl restart ssh")
	s.refuses([]string{"run", kubernetes, "--masters", s.addresses(3)}, "host key refused", "ssh-keygen -R")
}

// TestNoHostsGiven runs the program inside a lab host, which becomes a cluster of one node.
func TestNoHostsGiven(t *testing.T) {
	long(t)
	s := newSite(t, 1, lab.Options{})
	archive := filepath.Join(s.home, "images.tar")
	s.slipway("save", "-q", "--uncompressed", "-o", archive, kubernetes, router, s.probe())
	s.copyIn(1, s.program, "/usr/local/bin/slipway")
	s.copyIn(1, archive, "/var/tmp/images.tar")
	s.on(1, "systemctl stop ssh; slipway load -i /var/tmp/images.tar")
	s.on(1, strings.Join([]string{"slipway run", kubernetes, router, "e2e/probe -e NODES=1"}, " "))
	s.prints(1, nodeAddresses, "10.77.0.11")
	s.on(1, "slipway status && slipway reset --force && test ! -e /etc/kubernetes")
}

// copyIn puts a file of this machine on a host.
func (s *site) copyIn(host int, source, target string) {
	s.Helper()
	file, err := os.Open(source)
	s.must(err)
	defer file.Close()
	install := s.lab.HostCommand(s.Context(), host, "bash", "-c", `cat >"$0" && chmod 755 "$0"`, target)
	install.Stdin = file
	s.must(install.Run())
}
