package plan

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/tree"
)

func TestProblemsOfEveryStageComeInOneReport(t *testing.T) {
	for name, host := range map[string]int{"on a master, which leaves kubeadm's settings unknown": 1, "on a worker": 2} {
		t.Run(name, func(t *testing.T) {
			w := mixedWorld(t, host)
			w.switchOff(3)
			w.Spec.Hosts[host-1].NodeAddress = "10.9.0.0/16"
			facts := w.host(host).Facts
			facts.Skew, facts.RuntimeSigns, facts.ListeningPorts = -7*time.Minute, []string{"/usr/bin/dockerd"}, []int{10250}
			facts.Features, facts.Controllers = map[string]bool{"overlay": false}, []string{"cpu", "cpuset", "pids"}
			facts.Disks = map[string]node.Disk{storeDir: {Free: 1}}
			w.refused("no route to host", "no IPv4 address fits", "it is arm64", "clock is 7m0s away", "dockerd", "port 10250",
				"lacks overlay", "controller memory", "has 1B free")
		})
	}
}

func TestRoomIsCountedForEachDisk(t *testing.T) {
	// The fixture's rootfs has 26 bytes of files, and 6 of container images.
	for name, c := range map[string]struct {
		workers     int
		dataDir     string
		root, other int64
	}{
		"one disk":          {root: 26 + 6 + 26 + 3*6},
		"a copy to pass on": {workers: 1, root: 26 + 6 + 26 + 3*6 + (26+6)/2},
		"a data folder":     {dataDir: "/data/slipway", root: 26, other: 26 + 6 + 3*6},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, c.workers)
			w.Spec.Site.DataDir = c.dataDir
			free := func(root, other int64) {
				w.host(1).Facts.Disks = map[string]node.Disk{}
				for _, dir := range Query(w.Spec, w.State).Disks {
					if w.host(1).Facts.Disks[dir] = (node.Disk{Device: 1, Free: root}); strings.HasPrefix(dir, "/data/") {
						w.host(1).Facts.Disks[dir] = node.Disk{Device: 2, Free: other}
					}
				}
			}
			free(c.root, c.other)
			w.plan()
			free(c.root-1, c.other)
			w.refused("free some space")
			if free(c.root, c.other-1); c.dataDir != "" {
				w.refused("the disk of /data/slipway")
			}
		})
	}
}

func TestWorkersInOtherSubnetsAreExemptFromTheProxy(t *testing.T) {
	w := newWorld(t, 1, 2)
	w.Spec.Site.Proxy.HTTPS = "http://proxy.example:3128"
	w.host(3).Facts.Interfaces[0].Addresses = []netip.Prefix{netip.MustParsePrefix("172.20.5.9/32")}
	const want = "NO_PROXY=.cluster.local,.svc,10.1.0.0/16,10.96.0.0/22,100.64.0.0/10,127.0.0.1,172.20.5.0/24,::1,apiserver.cluster.local,localhost,sealos.hub"
	p := &planner{Input: w.Input, layout: LayoutOf(w.Spec), registries: map[*Image]tree.Tree{}}
	if p.examine(); !slices.Contains(p.proxyEnviron(), want) {
		t.Errorf("got %q, want %q among them", p.proxyEnviron(), want)
	}
}

func TestAHostWithNoDefaultRouteNeedsIP(t *testing.T) {
	w := newWorld(t, 1, 0)
	w.host(1).Facts.DefaultRoute4 = ""
	w.refused("no default route", "install iproute2")
}
