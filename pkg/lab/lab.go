// Package lab makes disposable hosts on this machine: Debian with systemd and
// sshd under runc, on a network that has no way out. It needs root.
package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"slipway/pkg/home"
)

const (
	// NameVariable is the environment variable that names a lab. Command sets it.
	NameVariable = "SLIPWAY_LAB"
	// MaxHosts is the most that fit a lab's subnet.
	MaxHosts = 240
	// Jump is the number of the jump host. The other hosts count from 1.
	Jump = 0

	stateVersion = 1
	pollInterval = 20 * time.Millisecond
)

// ErrDown says that a lab has not been made, or was taken down.
var ErrDown = errors.New("it is not up: start it with slipway lab up")

// Lab is a named set of hosts. All its state is on disk, so any number of
// processes and goroutines may use one lab.
type Lab struct {
	// Progress receives a line for each slow step.
	Progress io.Writer

	name string
	dir  string
}

// state is what lab.json holds.
type state struct {
	Version int     `json:"version"`
	Hosts   int     `json:"hosts"`
	Subnet  uint8   `json:"subnet"`
	Base    string  `json:"base"`
	Options Options `json:"options"`
}

var validName = regexp.MustCompile(`^[a-zA-Z0-9][\w-]{0,62}$`)

// Open returns the lab of that name, whether it is up or not. An empty name
// means $SLIPWAY_LAB, or else "default".
func Open(dir home.Dir, name string) (*Lab, error) {
	name = cmp.Or(name, os.Getenv(NameVariable), "default")
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("%q cannot name a lab: use up to 63 letters, digits, dashes and underscores", name)
	}
	labs, err := realPath(filepath.Join(string(dir), "labs"))
	return &Lab{Progress: io.Discard, name: name, dir: filepath.Join(labs, name)}, err
}

// Name is the lab's name.
func (l *Lab) Name() string { return l.name }

// KeyFile is the private key that logs in to every host, as root or as ops.
func (l *Lab) KeyFile() string { return l.path("key") }

// KnownHosts is a known_hosts file with the current key of every host. Down removes it.
func (l *Lab) KnownHosts() string { return l.path("known_hosts") }

func (l *Lab) path(elements ...string) string {
	return filepath.Join(l.dir, filepath.Join(elements...))
}

// Up makes hosts 1 to n run, and returns them once they accept logins. On a lab
// that exists it adds and starts hosts, and removes none; options must then be
// empty or the same as before.
func (l *Lab) Up(ctx context.Context, n int, options Options) ([]Host, error) {
	if n < 1 || n > MaxHosts {
		return nil, fmt.Errorf("a lab has 1 to %d hosts, not %d", MaxHosts, n)
	}
	if err := options.validate(); err != nil {
		return nil, err
	}
	if strings.Contains(l.dir, ",") {
		return nil, fmt.Errorf("runc cannot use %s, which has a comma in it: set SLIPWAY_HOME to another folder", l.dir)
	}
	var hosts []Host
	err := l.locked(ctx, func() error {
		s, err := l.load()
		switch {
		case errors.Is(err, ErrDown):
			s = &state{Version: stateVersion, Subnet: defaultSubnet, Options: options}
		case err != nil:
			return err
		case options != (Options{}) && options != s.Options:
			return fmt.Errorf("lab %s is up with other options: leave them out, or take it down first", l.name)
		}
		s.Hosts = max(s.Hosts, n)
		if err := checkMachine(s); err != nil {
			return err
		}
		if s.Base, err = s.ensureBase(ctx, l.Progress); err != nil {
			return err
		}
		if err := l.save(s); err != nil {
			return err
		}
		if err := l.start(ctx, s, s.numbers(n)...); err != nil {
			return err
		}
		hosts = l.describeAll(s)[:n]
		return nil
	})
	return hosts, err
}

// Down removes the hosts, their disks and the network, from whatever state they are in.
func (l *Lab) Down(ctx context.Context) error {
	if _, err := os.Stat(l.dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return l.locked(ctx, func() error {
		// From here on the lab is down, even if this is interrupted.
		if err := os.RemoveAll(l.path("lab.json")); err != nil {
			return err
		}
		return l.demolish()
	})
}

func (l *Lab) demolish() error {
	// Killing by cgroup needs no record of what was started.
	if err := errors.Join(l.stopGateway(), removeCgroups(l.cgroupPrefix()+"*"), unmountBelow(l.dir)); err != nil {
		return err
	}
	disks, _ := os.ReadDir(l.path("hosts"))
	if err := inParallel(disks, func(disk fs.DirEntry) error { return os.RemoveAll(l.path("hosts", disk.Name())) }); err != nil {
		return err
	}
	return os.RemoveAll(l.dir)
}

// Renumber cuts the power of every host, moves the lab to 10.SUBNET.0.0/24 and
// fdSUBNET::/64, and boots the hosts that were running there, with their disks.
func (l *Lab) Renumber(ctx context.Context, subnet uint8) error {
	if subnet == outerSubnet || subnet == secondSubnet || subnet < 10 || subnet > 99 {
		return fmt.Errorf("a lab's subnet is a number from 10 to 99, other than %d and %d", outerSubnet, secondSubnet)
	}
	return l.change(ctx, func(s *state) error {
		var running []int
		for _, i := range s.numbers(s.Hosts) {
			if l.host(s, i).running() {
				running = append(running, i)
			}
		}
		if err := l.removeNetwork(s); err != nil {
			return err
		}
		s.Subnet = subnet
		if err := l.save(s); err != nil {
			return err
		}
		return l.start(ctx, s, running...)
	})
}

// start boots those of the hosts that are not running, making whatever is missing.
func (l *Lab) start(ctx context.Context, s *state, numbers ...int) error {
	if err := l.ensureNetwork(s); err != nil {
		return err
	}
	key, err := ensureKey(l.KeyFile())
	if err != nil {
		return err
	}
	err = inParallel(numbers, func(i int) error {
		h := l.host(s, i)
		if err := h.boot(ctx, key); err != nil {
			return fmt.Errorf("starting %s: %w", h.name(), err)
		}
		return nil
	})
	return cmp.Or(ctx.Err(), errors.Join(err, l.writeKnownHosts(s)))
}

// numbers lists the hosts up to n, with the jump host if there is one.
func (s *state) numbers(n int) []int {
	var numbers []int
	for i := 0; i <= n; i++ {
		if i != Jump || s.Options.JumpHost {
			numbers = append(numbers, i)
		}
	}
	return numbers
}

func (l *Lab) load() (*state, error) {
	content, err := os.ReadFile(l.path("lab.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("lab %s: %w", l.name, ErrDown)
	} else if err != nil {
		return nil, err
	}
	var s state
	if err := json.Unmarshal(content, &s); err != nil || s.Version != stateVersion || s.Hosts < 1 || s.Hosts > MaxHosts {
		return nil, fmt.Errorf("%s is damaged, or from another version of Slipway: remove the lab with slipway lab down", l.path("lab.json"))
	}
	return &s, nil
}

func (l *Lab) save(s *state) error {
	if _, err := l.load(); errors.Is(err, ErrDown) {
		if err := l.demolish(); err != nil { // what an interrupted Down left
			return err
		}
	}
	content, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(l.path("lab.json"), content, 0o600)
}

func (l *Lab) locked(ctx context.Context, do func() error) error {
	if os.Geteuid() != 0 {
		return errors.New("a lab needs root, for namespaces and mounts: run this with sudo")
	}
	return withLock(ctx, l.dir+".lock", do)
}

func (l *Lab) change(ctx context.Context, do func(*state) error) error {
	return l.locked(ctx, func() error {
		s, err := l.load()
		if err != nil {
			return err
		}
		return do(s)
	})
}

func withLock(ctx context.Context, file string, do func() error) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	lock := flock.New(file)
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return err
	}
	return errors.Join(do(), lock.Unlock())
}

func inParallel[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(4 * runtime.NumCPU())
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
