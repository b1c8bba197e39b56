package e2e

import (
	"fmt"
	"strings"
	"testing"

	"slipway/pkg/lab"
	"slipway/pkg/node"
)

// published builds a rootfs of one generation, whose hooks behave as those of sealos's images do.
func (s *site) published(generation, format string) string {
	s.Helper()
	ref := "e2e/published:" + generation
	s.slipway("build", "-q", "-t", ref, "--build-arg", "GENERATION="+generation, "--build-arg", "FORMAT="+format, "testdata/published")
	return ref
}

// TestPublishedHooks gives hooks that cannot be repeated a killed run and a failed one, on hosts with files that they would delete.
func TestPublishedHooks(t *testing.T) {
	long(t)
	for generation, format := range map[string]string{"current": "v1beta1", "old": ""} {
		t.Run(generation, func(t *testing.T) {
			s := newSite(t, 2, lab.Options{})
			before := map[int]string{}
			for host := 1; host <= 2; host++ {
				s.on(host, "mkdir -p /lib/modules /var/lib/registry /etc/registry && echo mine | tee /var/lib/registry/data /etc/registry/config.yml /etc/crictl.yaml")
				before[host] = s.picture(host)
			}
			create := []string{"run", s.published(generation, format), router, "--masters", s.addresses(1), "--nodes", s.addresses(2)}

			s.on(1, "touch /run/hold")
			s.on(2, "touch /run/trip")
			killed, _ := s.start(create...)
			s.eventually(1, "test -e /run/held")
			s.must(killed.Process.Kill())
			s.contains(killed.Wait().Error(), "killed")
			s.on(1, "rm /run/hold")
			s.refuses(create, s.addresses(2), "run the hook init")
			s.on(2, "rm /run/trip")
			s.slipway(create...)
			s.finishLine(2)
			for host := range before {
				s.prints(host, "ls /run/authorised; grep -c '^net.ipv4.ip_forward' /etc/sysctl.conf; cat /var/lib/registry/data", "/run/authorised\n1\nmine")
			}

			s.refuses([]string{"run", create[1], "-e", "registryPassword=another"}, "cannot be repeated")
			s.slipway("reset", "--force")
			for host, picture := range before {
				s.asBefore(host, picture)
			}
		})
	}
}

// disguise makes a cluster of the masters 1 and 2 and the worker 3 look as sealos leaves one:
// only the first master has a registry, and nothing of Slipway's is anywhere.
func (s *site) disguise(rootfs, tool string) {
	s.Helper()
	first, admin := s.addresses(1), s.on(1, "cat /etc/kubernetes/admin.conf")
	s.on(2, "systemctl disable --now registry; rm -r /etc/registry /etc/systemd/system/registry.service /usr/bin/greet /var/lib/sealos/data/default/rootfs/registry")
	for host := 1; host <= 3; host++ {
		s.on(host, fmt.Sprintf(`systemctl disable --now slipway-proxy; systemctl disable --now slipway-renew.timer
			rm -rf %s /etc/slipway /etc/systemd/system/slipway-* /usr/local/bin/slipway-node /var/lib/sealos/data/default/images
			names=$(sed 's/^[^ ]* \(.*\) # slipway$/%s \1/' /etc/hosts) && echo "$names" >/etc/hosts
			mkdir -p ~/.kube && echo '%s' >~/.kube/config`, node.Dir, first, admin))
	}
	s.on(3, `crictl rm -f $(crictl ps -q --name kube-proxy) $(crictl ps -q --name kube-router)
		mkdir -p /etc/kubernetes/manifests
		cat >/etc/kubernetes/manifests/kube-sealos-lvscare.yaml <<'END'
apiVersion: v1
kind: Pod
metadata: {name: kube-sealos-lvscare, namespace: kube-system}
spec: {terminationGracePeriodSeconds: 0, containers: [{name: idle, image: "busybox:1", command: [sleep, "1000000"]}]}
END`)
	s.on(1, fmt.Sprintf(`mkdir -p ~/.sealos/default && cat >~/.sealos/default/Clusterfile <<'END'
apiVersion: apps.sealos.io/v1beta1
kind: Cluster
metadata: {name: default, creationTimestamp: "2024-01-01T00:00:00Z"}
spec:
  hosts:
    - {ips: [%s], roles: [master, amd64]}
    - {ips: [%s], roles: [node, amd64]}
  image: [%[3]s, %[4]s, %[5]s]
status:
  phase: ClusterSuccess
  mounts:
    - imageName: %[3]s
      type: rootfs
      labels:
        init: careless.sh init
        init-registry: careless.sh init-registry $registryData $registryConfig
        clean: careless.sh clean $criData
        clean-registry: careless.sh clean-registry $registryData $registryConfig
    - {imageName: %[4]s, type: application}
    - {imageName: %[5]s, type: application}
END`, strings.ReplaceAll(s.addresses(1, 2), ",", ", "), s.addresses(3), rootfs, router, tool))
	s.forget()
}

// TestAdopt takes a cluster over, and then gives up the master that sealos could not do without.
func TestAdopt(t *testing.T) {
	long(t)
	s := newSite(t, 3, lab.Options{})
	rootfs := s.published("current", "v1beta1")
	tool := s.build("tool", map[string]string{
		"Kubefile":  "FROM scratch\nCOPY . .\n" + `CMD ["cp opt/greet /usr/bin/", "echo once >>/root/installed"]`,
		"opt/greet": "#!/bin/sh\necho hi\n",
	})
	s.slipway("run", rootfs, router, tool, "--masters", s.addresses(1, 2), "--nodes", s.addresses(3))
	s.disguise(rootfs, tool)
	const containers = "crictl ps -q --name 'kube-|etcd' | sort"
	s.eventually(3, "crictl ps -q --name idle | grep . && crictl ps -q --name kube-proxy | grep . && crictl ps -q --name kube-router | grep .")
	running := []string{s.on(1, containers), s.on(2, containers), s.on(3, containers)}

	s.refuses([]string{"adopt"}, "Clusterfile was not found", "--via")
	s.on(1, "cd /var/lib/sealos/data/default/rootfs/registry/docker/registry/v2/repositories && cp -r library/busybox pushed")
	s.contains(s.exits(2, "adopt", "--via", s.addresses(1), "--dry-run"), "leave lvscare", "has pushed:1, and")
	s.slipway("adopt", "--via", s.addresses(1))
	s.contains(s.slipway("adopt"), "Nothing to change")
	s.slipway("status")
	for i, ids := range running {
		s.prints(i+1, containers, ids)
	}
	s.prints(1, "cat /root/installed", "once")
	s.prints(2, "greet; systemctl is-active registry", "hi\nactive")
	s.prints(3, "find ~/.kube /etc/kubernetes/manifests -name config -o -name '*lvscare*'", "")
	s.prints(3, "cat /etc/hosts /var/lib/kubelet/pods/*/etc-hosts | awk '/apiserver.cluster.local/ { print $1 }' | sort -u", "127.0.0.1")

	s.slipway("delete", "--masters", s.addresses(1), "--force")
	s.prints(1, "ls -d /etc/kubernetes/* /var/lib/sealos/data/* /usr/bin/kubelet ~/.kube/config ~/.sealos/default 2>/dev/null || true", "")
	s.slipway("add", "--masters", s.addresses(1))
	s.finishLine(3)
}
