package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"slipway/pkg/cli/imagecmd"
	"slipway/pkg/cli/speccmd"
	"slipway/pkg/clusterfile"
	"slipway/pkg/engine"
	"slipway/pkg/helperbin"
	"slipway/pkg/home"
	"slipway/pkg/image"
	"slipway/pkg/lab"
	"slipway/pkg/plan"
	"slipway/pkg/progress"
	"slipway/pkg/ssh"
)

// dialTimeout is how long a host may stay silent before it counts as off.
const dialTimeout = 10 * time.Second

// target is how a command finds its cluster, and what it holds while it has it open.
type target struct {
	cmd      *cobra.Command
	name     string
	via      string
	patience time.Duration
	ssh      *speccmd.SSHFlags

	// known is a spec that the command line gave, whose masters may hold the state.
	known *clusterfile.Cluster
	// loginIsForNewHosts keeps the SSH flags from replacing the saved logins.
	loginIsForNewHosts bool

	reporter *progress.Reporter
	store    func() (image.Mounter, error)
	closers  []func()
}

func newTarget(cmd *cobra.Command) *target {
	t := &target{cmd: cmd, ssh: speccmd.AddSSHFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVarP(&t.name, "cluster", "c", "", "the cluster's `name` (default \"default\")")
	flags.StringVar(&t.via, "via", "", "a `master` or a Clusterfile by which to find a cluster that this machine does not know")
	flags.DurationVar(&t.patience, "timeout", 5*time.Minute, "how long to wait for each thing in the cluster")
	imagecmd.AddStoreFlags(flags)
	imagecmd.AddPublicKeyFlag(flags)
	t.store = sync.OnceValues(func() (image.Mounter, error) {
		store, err := image.OpenMounter(imagecmd.StoreOptions(cmd))
		if err == nil {
			t.closers = append(t.closers, func() { _ = store.Close() }) // a mount that stays does no harm
		}
		return store, err
	})
	return t
}

// with opens the cluster, locked if it is to be changed, for as long as use runs. Errors lose their secrets.
func (t *target) with(locked bool, use func(context.Context, *engine.Session) error) (err error) {
	verbose, _ := t.cmd.Flags().GetBool("debug")
	t.reporter = progress.New(t.cmd.ErrOrStderr(), verbose)
	defer func() {
		for _, closer := range t.closers {
			closer()
		}
		if errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		} else if err != nil && !errors.As(err, new(exitStatus)) {
			err = errors.New(t.reporter.Mask(err.Error()))
		}
	}()
	options, err := t.options()
	if err != nil {
		return err
	}
	if locked {
		options.Holder = holder(t.cmd)
	}
	defer options.Dialer.Close()
	session, err := engine.Open(t.cmd.Context(), options)
	if err != nil {
		return err
	}
	defer session.Close()
	return use(t.cmd.Context(), session)
}

func (t *target) options() (engine.Options, error) {
	dir, err := home.Find()
	if err != nil {
		return engine.Options{}, err
	}
	known, err := t.knownSpec()
	if err != nil {
		return engine.Options{}, err
	}
	options := engine.Options{
		Home: dir, Name: cmp.Or(t.name, "default"), Store: t.store, Reporter: t.reporter, Patience: t.patience, Known: known,
		Login: t.ssh.Login(), Verifying: imagecmd.StoreOptions(t.cmd).PublicKey != "",
		Dialer: &ssh.Dialer{KnownHosts: dir.KnownHosts(), Helper: helperbin.Gzipped, Prompt: secretPrompt(t.cmd), Timeout: dialTimeout},
	}
	if known != nil && known.Name != "" {
		if options.Name = known.Name; t.name != "" && t.name != known.Name {
			return options, fmt.Errorf("--cluster says %s, and the Clusterfile says %s: leave the flag out", t.name, known.Name)
		}
	}
	t.reporter.Hide([]string{options.Login.Passwd, options.Login.PkPasswd})
	if t.loginIsForNewHosts {
		options.Login, options.Fallback = ssh.Login{}, options.Login
	}
	return options, reachLab(&options)
}

// knownSpec joins --via to the hosts that the command names. On a master, that is this machine.
func (t *target) knownSpec() (*clusterfile.Cluster, error) {
	if info, err := os.Stat(t.via); err == nil && info.Mode().IsRegular() {
		return clusterfile.Load(t.cmd.Context(), clusterfile.Options{File: t.via})
	}
	via := t.via
	if _, err := os.Stat(plan.StatePath); err == nil && via == "" && (t.known == nil || len(t.known.Hosts) == 0) {
		if host, err := thisMachine(); err == nil {
			via = host.Address
		}
	}
	if via == "" {
		return t.known, nil
	}
	masters, err := clusterfile.ParseHosts(via, clusterfile.RoleMaster)
	known := clusterfile.Cluster{}
	if t.known != nil {
		known = *t.known
	}
	known.Hosts = append(masters, known.Hosts...)
	return &known, err
}

// thisMachine is the host of a cluster for which none is given.
func thisMachine() (clusterfile.Host, error) {
	var err error
	// Connecting a UDP socket only asks for a route. These addresses are reserved for examples.
	for _, example := range []string{"192.0.2.1:9", "[2001:db8::1]:9"} {
		var conn net.Conn
		if conn, err = net.Dial("udp", example); err == nil { //nolint:noctx // it sends nothing, and cannot wait
			address, _, err := net.SplitHostPort(conn.LocalAddr().String())
			return clusterfile.Host{Address: address, Roles: []string{clusterfile.RoleMaster}}, errors.Join(err, conn.Close())
		}
	}
	return clusterfile.Host{}, fmt.Errorf("this machine has no default route (%w): give its address with --masters", err)
}

// labMarker is a file in a cluster's folder that names the lab in which its hosts are.
func labMarker(dir home.Dir, cluster string) string {
	return filepath.Join(dir.Cluster(cluster), "lab")
}

// reachLab lets a cluster that run --lab made be reached from outside the lab's network, and gives
// a command that runs inside one the lab's key.
func reachLab(options *engine.Options) error {
	marked, _ := os.ReadFile(labMarker(options.Home, options.Name)) // most clusters have none
	name := cmp.Or(string(marked), os.Getenv(lab.NameVariable))
	if name == "" {
		return nil
	}
	hosts, err := lab.Open(options.Home, name)
	if err != nil {
		return err
	}
	if _, err := hosts.Hosts(); err != nil || marked == nil && !hosts.Inside() {
		return nil //nolint:nilerr // a lab that is down has no hosts to reach
	}
	options.Dialer.KnownHosts, options.Dialer.IgnoreConfig = hosts.KnownHosts(), true
	if !hosts.Inside() {
		options.Dialer.Dial = hosts.DialContext
	}
	options.Fallback = options.Fallback.Over(ssh.Login{Pk: hosts.KeyFile()})
	return nil
}

func holder(cmd *cobra.Command) string {
	name := fmt.Sprint(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	machine, _ := os.Hostname() // only for a message
	return fmt.Sprintf("%s@%s, process %d: %s", name, machine, os.Getpid(), cmd.CommandPath())
}
