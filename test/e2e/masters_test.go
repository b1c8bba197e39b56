package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"slipway/pkg/lab"
)

// TestNoMasterIsSpecial grows a cluster from one master to three, and loses each in turn.
func TestNoMasterIsSpecial(t *testing.T) {
	long(t)
	s := newSite(t, 5, lab.Options{})
	tool := s.build("tool", map[string]string{
		"Kubefile":  "FROM scratch\nCOPY . .\n" + `CMD ["cp opt/greet /usr/bin/", "sed s/hi/made/ opt/greet >/usr/local/bin/made; chmod +x /usr/local/bin/made"]`,
		"opt/greet": "#!/bin/sh\necho hi\n",
	})
	s.slipway("run", kubernetes, router, tool, "--masters", s.addresses(1), "--nodes", s.addresses(4))
	s.slipway("add", "--masters", s.addresses(2, 3))
	s.slipway("status")

	s.step("a worker's client loses no write and at most ten seconds to a master's power cut", func(s *site) {
		w := s.startWriter(4)
		for master := 1; master <= 3; master++ {
			s.must(s.lab.Stop(s.Context(), master))
			w.awaitWrites(s, 30)
			s.must(s.lab.Start(s.Context(), master))
			s.eventually(master, "kubectl get --raw /readyz")
			w.awaitWrites(s, 30)
		}
		w.check(s)
	})
	s.step("with the first master off, all goes on", func(s *site) {
		s.must(s.lab.Stop(s.Context(), 1))
		s.on(4, "crictl rmi busybox:1 2>/dev/null; crictl pull busybox:1")
		s.contains(s.exits(2, "status"), "unreachable")
		s.forget()
		user := s.build("user", map[string]string{"Kubefile": "FROM scratch\n" + `CMD ["sealos exec -r node \"echo $(greet) $(made) >/tmp/told\""]`})
		s.slipway("run", user, "--via", s.addresses(3))
		s.prints(4, "cat /tmp/told", "hi made")
		s.slipway("add", "--nodes", s.addresses(5))
		s.refuses([]string{"delete", "--masters", s.addresses(2), "--force"}, "quorum")
	})
	s.step("the dead master is deleted and replaced", func(s *site) {
		s.contains(s.slipway("delete", "--masters", s.addresses(1), "--force"), "nothing on it is wiped")
		s.must(s.lab.Wipe(s.Context(), 1))
		s.slipway("add", "--masters", s.addresses(1))
		s.prints(1, "greet; made", "hi\nmade")
		s.finishLine(5)
		s.slipway("status")
	})
	s.step("a live master leaves etcd, and a plan for that removes nothing", func(s *site) {
		const members = `kubectl -n kube-system exec etcd-node1 -- etcdctl --cacert /etc/kubernetes/pki/etcd/ca.crt \
			--cert /etc/kubernetes/pki/etcd/peer.crt --key /etc/kubernetes/pki/etcd/peer.key member list | cut -d, -f3 | sort | xargs`
		s.contains(s.exits(2, "delete", "--masters", s.addresses(2), "--dry-run"), "leave etcd")
		s.prints(1, members, "node1 node2 node3")
		s.slipway("delete", "--masters", s.addresses(2), "--force")
		s.prints(1, members, "node1 node3")
		s.lacks(s.on(4, "cat /etc/slipway/proxy.json"), s.addresses(2))
	})
}

// writer is one long-lived client on a worker that writes ten times a second.
type writer struct {
	client typed.CoreV1Interface
	acks   chan ack
	seen   []ack
	stop   context.CancelFunc
}

type ack struct {
	name string
	at   time.Time
}

func (s *site) startWriter(worker int) *writer {
	s.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(s.on(1, "cat /etc/kubernetes/admin.conf")))
	s.must(err)
	config.QPS = 100
	config.Dial = func(context.Context, string, string) (net.Conn, error) { return s.dialFrom(worker, "127.0.0.1:6443") }
	client, err := typed.NewForConfig(config)
	s.must(err)
	ctx, stop := context.WithCancel(s.Context())
	w := &writer{client: client, acks: make(chan ack, 1<<16), stop: stop}
	go func() {
		for i, ticks := 0, time.Tick(100*time.Millisecond); ctx.Err() == nil; i++ {
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("write-", i)}}
			if _, err := client.ConfigMaps("default").Create(ctx, object, metav1.CreateOptions{}); err == nil {
				w.acks <- ack{object.Name, time.Now()}
			}
			<-ticks
		}
	}()
	w.awaitWrites(s, 5)
	return w
}

// awaitWrites waits for more writes that are acknowledged from now on.
func (w *writer) awaitWrites(s *site, more int) {
	s.Helper()
	for since := time.Now(); more > 0; {
		select {
		case next := <-w.acks:
			if w.seen = append(w.seen, next); next.at.After(since) {
				more--
			}
		case <-time.After(patience):
			s.Fatal("writes have stopped")
		}
	}
}

func (w *writer) check(s *site) {
	s.Helper()
	w.stop()
	list, err := w.client.ConfigMaps("default").List(s.Context(), metav1.ListOptions{})
	s.must(err)
	kept := map[string]bool{}
	for _, object := range list.Items {
		kept[object.Name] = true
	}
	var longest time.Duration
	for i, written := range w.seen {
		if longest = max(longest, written.at.Sub(w.seen[max(i-1, 0)].at)); !kept[written.name] {
			s.Errorf("%s was acknowledged and is lost", written.name)
		}
	}
	if s.Logf("%d writes; the longest pause was %s", len(w.seen), longest); longest > 10*time.Second {
		s.Error("that is more than ten seconds")
	}
}

// dialFrom connects from inside a host.
func (s *site) dialFrom(host int, address string) (net.Conn, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	near, far := os.NewFile(uintptr(pair[0]), "near"), os.NewFile(uintptr(pair[1]), "far")
	defer near.Close()
	defer far.Close()
	relay := s.lab.HostCommand(s.Context(), host, "socat", "-t0", "STDIO", "TCP:"+address)
	relay.Stdin, relay.Stdout = far, far
	if err := relay.Start(); err != nil {
		return nil, err
	}
	go relay.Wait() //nolint:errcheck // its end is the connection's
	return net.FileConn(near)
}

func TestThreeMastersBehindAnOutsideEndpoint(t *testing.T) {
	long(t)
	s := newSite(t, 4, lab.Options{})
	// The worker stands in for a load balancer, under a name that all hosts know.
	s.on(4, "systemd-run --unit balancer socat TCP-LISTEN:7443,fork,reuseaddr TCP:"+s.addresses(2)+":6443")
	for host := 1; host <= 4; host++ {
		s.on(host, "echo '"+s.addresses(4)+" api.site.example' >>/etc/hosts")
	}
	settings := "  env: [NODES=4]\n---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncontrolPlaneEndpoint: api.site.example:7443\n"
	file := func(more string) string {
		return s.clusterfile([]int{1, 2, 3}, []int{4}, []string{kubernetes, router, s.probe()}, settings+more)
	}
	s.slipway("apply", "-f", file(""))
	s.contains(s.on(4, "cat /etc/kubernetes/kubelet.conf"), "https://api.site.example:7443")

	s.step("a setting that Kubernetes cannot change is refused", func(s *site) {
		s.refuses([]string{"apply", "-f", file("networking: {serviceSubnet: 10.200.0.0/16}\n")}, "serviceSubnet")
	})
	s.step("others are rolled out host by host", func(s *site) {
		more := "apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}\n---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 77\n"
		s.slipway("apply", "-f", file(more))
		s.prints(1, "kubectl get nodes -o jsonpath={.items[*].status.capacity.pods}", strings.TrimSpace(strings.Repeat("77 ", 4)))
		s.prints(3, "pgrep -cf -- 'event-ttl=2[h]'", "1")
		s.contains(s.slipway("plan", "-f", file(more)), "Nothing to change")
	})
}
