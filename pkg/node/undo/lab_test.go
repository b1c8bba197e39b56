package undo_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"slipway/pkg/home"
	"slipway/pkg/lab"
	"slipway/pkg/node"
	nt "slipway/pkg/node/nodetest"
)

func TestMain(m *testing.M) { nt.Main(m) }

// snapshot prints all that Release must bring back.
const snapshot = `
find /etc /usr/local /opt /root /home /var/lib -path /var/lib/systemd -prune -o -path /var/lib/sudo -prune -o -printf '%p %m %u %l\n' | sort
md5sum /etc/hosts
systemctl list-units --all --plain --no-legend 'kube*' 'slipway*'
cut -d' ' -f5 /proc/self/mountinfo | grep -v '^/run/netns$' | sort
ip -brief link; ip route show table all; ip -6 route; ip rule
nft --stateless list ruleset
sysctl net.ipv4.ip_forward net.ipv4.conf.all
pgrep -c sleep || true`

// byTheAdministrator makes changes that Release must keep, whether they come before the claim or after it.
const byTheAdministrator = `
iptables -A INPUT -p tcp --dport 81$n -m comment --comment "not -j KUBE-SERVICES" -j DROP
ip link add admin$n address 02:00:00:00:00:0$n type bridge
ip route add 192.0.2.$n/32 via 10.77.0.1
ip rule add from 192.0.2.$n lookup 9 priority 10$n
echo "192.0.2.$n printer$n" >>/etc/hosts`

// byKubernetes leaves what a kubelet, kube-proxy and a pod network do.
const byKubernetes = `
systemctl daemon-reload; systemctl enable --now kubelet
systemd-run --quiet --collect --slice kubepods-besteffort --unit pod sleep infinity
volume=/var/lib/kubelet/pods/1/volumes/data
mkdir -p "$volume" /var/lib/etcd/member /etc/kubernetes/pki /etc/cni/net.d
mount --bind /home/ops "$volume"
ip netns add cni-1
ip link add kube-bridge type bridge
ip link add veth1 master kube-bridge type veth peer name peer1
ip route add 100.64.1.0/24 via 10.77.0.1
ip route add 198.51.100.0/24 via 10.77.0.1 proto 17 table 77
ip rule add from 100.64.0.0/24 lookup 77
for tables in iptables ip6tables; do
  $tables -t nat -N KUBE-SERVICES; $tables -t nat -N KUBE-SVC-1
  $tables -t nat -A KUBE-SERVICES -j KUBE-SVC-1
  $tables -t nat -A PREROUTING -m comment --comment "kubernetes service portals" -j KUBE-SERVICES
done
iptables -A FORWARD -o eth0 -m comment --comment "allow outbound node port traffic on node interface with which node ip is associated" -j ACCEPT
nft add table ip kube-proxy
sysctl -q net.ipv4.ip_forward=1 net.ipv4.conf.all.route_localnet=1`

type labHost struct {
	t   *testing.T
	lab *lab.Lab
}

func newLabHost(t *testing.T) labHost {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("a lab host needs root")
	}
	dir, err := home.Find()
	nt.Must(t, err)
	l, err := lab.Open(dir, fmt.Sprint("undo", os.Getpid()))
	nt.Must(t, err)
	t.Cleanup(func() { nt.Must(t, l.Down(context.Background())) })
	_, err = l.Up(t.Context(), 1, lab.Options{})
	nt.Must(t, err)
	upload := l.HostCommand(t.Context(), 1, "install", "/dev/stdin", "/usr/bin/slipway-node")
	upload.Stdin = strings.NewReader(nt.Read(t, os.Getenv(nt.BinaryVariable)))
	nt.Must(t, upload.Run())
	return labHost{t, l}
}

func (h labHost) sh(script string) string {
	h.t.Helper()
	output, err := h.lab.Exec(h.t.Context(), 1, "set -e; "+script)
	nt.Must(h.t, err)
	return output
}

type sshStream struct {
	io.Reader
	io.Writer
	ssh *exec.Cmd
}

func (s sshStream) Close() error { return errors.Join(s.ssh.Process.Kill(), s.ssh.Wait()) }

// client logs in as a sudo user, and starts the helper through wrap.
func (h labHost) client(wrap string) *node.Client {
	client := node.NewClient(func(context.Context) (io.ReadWriteCloser, error) {
		ssh := h.lab.SSH(h.t.Context(), "ops", 1, "sudo "+wrap+" slipway-node serve")
		in, inErr := ssh.StdinPipe()
		out, outErr := ssh.StdoutPipe()
		return sshStream{out, in, ssh}, errors.Join(inErr, outErr, ssh.Start())
	})
	h.t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestOnALabHost(t *testing.T) {
	h := newLabHost(t)
	t.Run("facts", func(t *testing.T) { testFacts(labHost{t, h.lab}) })
	t.Run("the end of a login", func(t *testing.T) { testLogout(labHost{t, h.lab}) })
	t.Run("power cut", func(t *testing.T) { testPowerCut(labHost{t, h.lab}) })
	t.Run("release", func(t *testing.T) { testRelease(labHost{t, h.lab}) })
}

func testFacts(h labHost) {
	t, client := h.t, h.client("")
	f, err := client.Facts(t.Context(), node.Query{Units: []string{"ssh", "none.service"}})
	nt.Must(t, err)
	nt.Equal(t, "units", f.Units, map[string]node.Unit{"ssh": {Exists: true, Active: true, Enabled: true}, "none.service": {}})
	nt.Equal(t, "names", []string{f.User.Name, f.User.Home, f.DefaultRoute4, f.DefaultRoute6, f.OS.ID}, []string{"ops", "/home/ops", "eth0", "eth0", "debian"})
	nt.Equal(t, "addresses", len(f.Interfaces[0].Addresses), 2)
	nt.Equal(t, "systemd, conntrack writable", []bool{f.Systemd, f.ConntrackWritable}, []bool{true, false})
	env, err := client.Output(t.Context(), node.Command{Argv: []string{"sh", "-c", `printf %s "$HOME $USER $PWD$SUDO_USER"`}})
	nt.Must(t, err)
	nt.Equal(t, "environment", string(env), "/root root /root")
}

func testRelease(h labHost) {
	t, client, ctx := h.t, h.client(""), h.t.Context()
	h.sh("n=1" + byTheAdministrator)
	nt.Must(t, client.Claim(ctx, node.Claim{Cluster: "test", UID: "1"}))
	h.sh("n=2" + byTheAdministrator)
	want := h.sh(strings.Replace(snapshot, "-path", "-path /var/lib/slipway -prune -o -path", 1))

	unit := "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
	_, err := client.WriteFiles(ctx, node.File{Path: "/etc/systemd/system/kubelet.service", Data: []byte(unit), Mode: 0o644},
		node.File{Path: "/home/ops/.kube/config", Owner: node.Owner{UID: 1000, GID: 1000}})
	nt.Must(t, err)
	nt.Equal(t, "owners", h.sh("stat -c %U /home/ops/.kube{,/config}"), "ops\nops")
	nt.Must(t, client.SetHostsEntries(ctx, map[string]string{"apiserver.cluster.local": "127.0.0.1"}))
	h.sh(byKubernetes)

	release := node.Release{Ranges: []netip.Prefix{netip.MustParsePrefix("100.64.0.0/10")}}
	h.sh("systemd-run --quiet --service-type exec --unit user --working-directory /var/lib/kubelet/pods/1/volumes/data sleep infinity")
	nt.Fails(t, client.Release(ctx, release), "a volume stays mounted")
	h.sh("systemctl stop user")
	for range 2 {
		nt.Must(t, client.Release(ctx, release))
	}
	if got := h.sh(snapshot); got != want {
		t.Errorf("only before:\n%s\nonly after:\n%s", linesOnlyIn(want, got), linesOnlyIn(got, want))
	}
}

func linesOnlyIn(text, other string) (only string) {
	for line := range strings.Lines(text) {
		if !strings.Contains(other+"\n", line) {
			only += line
		}
	}
	return only
}

// startJob returns once a job that waits for /run/NAME.go is running.
func startJob(h labHost, client *node.Client, name string) {
	script := `touch "$0"; until [ -e "$0.go" ]; do sleep 0.05; done`
	job := node.Job{Name: name, Command: node.Command{Argv: []string{"sh", "-c", script, "/run/" + name}}}
	go func() { _, _ = client.RunJob(h.t.Context(), job, nil) }()
	nt.Must(h.t, client.AwaitFile(h.t.Context(), "/run/"+name))
	nt.Must(h.t, client.Close())
}

func (h labHost) finalStates() (states []node.JobState) {
	client := h.client("")
	journal, err := client.AwaitJobs(h.t.Context())
	nt.Must(h.t, err)
	for _, entry := range journal {
		states = append(states, entry.State)
	}
	nt.Must(h.t, client.Release(h.t.Context(), node.Release{}))
	return states
}

func testLogout(h labHost) {
	startJob(h, h.client("systemd-run --quiet --scope --unit session-99"), "logout")
	h.sh("systemctl stop session-99.scope || true; touch /run/logout.go")
	nt.Equal(h.t, "states", h.finalStates(), []node.JobState{node.Done})
}

func testPowerCut(h labHost) {
	t, client := h.t, h.client("")
	for _, name := range []string{"durable", "volatile"} {
		_, err := client.RunJob(t.Context(), node.Job{Name: name, Volatile: name == "volatile", Command: node.Command{Argv: []string{"true"}}}, nil)
		nt.Must(t, err)
	}
	startJob(h, client, "running")
	nt.Must(t, h.lab.Stop(t.Context(), 1))
	nt.Must(t, h.lab.Start(t.Context(), 1))
	nt.Equal(t, "states", h.finalStates(), []node.JobState{node.Done, node.Interrupted, node.Interrupted})
}
