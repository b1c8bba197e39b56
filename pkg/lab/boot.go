package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/crypto/ssh"

	"slipway/pkg/tree"
)

const (
	cgroupFamily = "slipway-lab-"
	bootTimeout  = 3 * time.Minute
)

// host is one machine of a lab, running or not.
type host struct {
	lab    *Lab
	state  *state
	number int
}

func (l *Lab) host(s *state, number int) host { return host{lab: l, state: s, number: number} }

func (h host) name() string {
	if h.number == Jump {
		return "jump"
	}
	return "node" + strconv.Itoa(h.number)
}

func (h host) path(elements ...string) string {
	return h.lab.path("hosts", h.name(), filepath.Join(elements...))
}

func (h host) links() []address { return h.state.hostLinks(h.number) }

func (h host) space() namespace { return namespace(h.path("net")) }

// cgroupPrefix tells apart labs of one name in different homes.
func (l *Lab) cgroupPrefix() string { return cgroupFamily + string(tree.Sum([]byte(l.dir))[:12]) + "-" }

func (h host) cgroup() string { return h.lab.cgroupPrefix() + h.name() }

func (h host) runc(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "runc", append([]string{"--root", h.path("runc")}, args...)...)
	cmd.Env = []string{hostPath} // runc acts on NOTIFY_SOCKET and LISTEN_FDS
	return cmd
}

// pid is the host's systemd, as this machine numbers it.
func (h host) pid() string {
	pid, _ := os.ReadFile(h.path("pid"))
	return string(pid)
}

func (h host) running() bool { return h.space().holds(h.pid()) }

func (h host) boot(ctx context.Context, login ssh.PublicKey) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !h.running() {
		if err := h.stop(); err != nil { // what is left of a host that shut itself down
			return err
		}
		if err := h.prepareDisk(ctx, login); err != nil {
			return err
		}
		if err := h.powerOn(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout, fmt.Errorf("its sshd did not start in %s", bootTimeout))
	defer cancel()
	if err := poll(ctx, h.acceptsLogins); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// powerOn gives the host a new network namespace, so it boots with no rules or routes of its last life.
func (h host) powerOn() error {
	var routers []netip.Addr
	if h.number != Jump || h.state.Options.Internet {
		routers = h.state.routers()
	}
	if err := h.lab.connect(h.state, h.space(), h.links(), routers); err != nil {
		return err
	}
	spec, err := h.spec()
	if err != nil {
		return err
	}
	config, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	if err := os.WriteFile(h.path("config.json"), config, 0o600); err != nil {
		return err
	}
	console, err := os.Create(h.path("console"))
	if err != nil {
		return err
	}
	defer console.Close()
	// Not cancellable: it is brief, and a runc that is killed leaves a half-made container.
	cmd := h.runc(context.Background(), "run", "--detach", "--bundle", h.path(), "--pid-file", h.path("pid"), h.name())
	cmd.Stdout, cmd.Stderr = console, console
	// Should this process be killed, runc must not go on to start a host behind the back of Down.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("runc: %w\n%s", err, h.console())
	}
	return nil
}

func (h host) console() string {
	output, _ := os.ReadFile(h.path("console"))
	return lastLines(output)
}

func (h host) acceptsLogins() (bool, error) {
	if !h.running() {
		return false, fmt.Errorf("it stopped while booting:\n%s", h.console())
	}
	err := h.space().do(func() error {
		conn, err := net.DialTimeout("tcp", "127.0.0.1:22", time.Second)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	// Until systemd removes this file, only root may log in.
	_, gate := os.Stat(filepath.Join("/proc", h.pid(), "root/run/nologin"))
	return err == nil && errors.Is(gate, fs.ErrNotExist), nil
}

func (h host) stop() error {
	// The cables go first, so that no peer hears the connections close.
	if err := h.lab.eachPort(h.links(), netlink.LinkDel); err != nil {
		return err
	}
	if _, err := os.Stat(h.path("config.json")); err == nil { // written before anything is started
		if err := removeCgroups(h.cgroup()); err != nil {
			return err
		}
	}
	return errors.Join(h.space().remove(), removeTree(h.path("runc")), os.RemoveAll(h.path("pid")), os.RemoveAll(h.path("config.json")))
}
