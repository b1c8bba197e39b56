package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"slipway/pkg/clusterfile"
	"slipway/pkg/engine"
	"slipway/pkg/fleet"
	"slipway/pkg/node"
	"slipway/pkg/node/archive"
	"slipway/pkg/plan"
	"slipway/pkg/progress"
)

// selector chooses hosts for exec and scp.
type selector struct{ roles, addresses []string }

func addSelector(cmd *cobra.Command) *selector {
	var s selector
	cmd.Flags().StringSliceVarP(&s.roles, "roles", "r", nil, "only the hosts with one of these `roles`")
	cmd.Flags().StringSliceVar(&s.addresses, "ips", nil, "only the hosts at these `addresses`")
	return &s
}

func (s *selector) choose(spec *clusterfile.Cluster) ([]clusterfile.Host, error) {
	var named []clusterfile.Host
	if s.addresses != nil {
		var err error
		if named, err = clusterfile.ParseHosts(strings.Join(s.addresses, ",")); err != nil {
			return nil, err
		}
	}
	at := func(host clusterfile.Host) func(clusterfile.Host) bool {
		return func(other clusterfile.Host) bool { return other.Address == host.Address }
	}
	for _, host := range named {
		if !slices.ContainsFunc(spec.Hosts, at(host)) {
			return nil, fmt.Errorf("%s is not a host of the cluster %s", host.Address, spec.Name)
		}
	}
	return slices.DeleteFunc(slices.Clone(spec.Hosts), func(host clusterfile.Host) bool {
		hasRole := slices.ContainsFunc(s.roles, func(role string) bool { return host.HasRole(strings.ToLower(role)) })
		return named != nil && !slices.ContainsFunc(named, at(host)) || s.roles != nil && !hasRole
	}), nil
}

// onHosts is one use of exec or scp, by the operator or by an image's command.
type onHosts struct {
	cmd      *cobra.Command
	session  *engine.Session
	spec     *clusterfile.Cluster
	selector *selector
	// seen is what a run saw of hosts. One that it goes on without is left out, unless it is named.
	seen map[string]*plan.Host
}

func (o onHosts) each(do func(host string, alone bool) error) error {
	hosts, err := o.selector.choose(o.spec)
	if err != nil {
		return err
	}
	if len(hosts) == 0 {
		// Scripts name the role node in clusters that have none.
		o.cmd.PrintErrln("no host has the role", strings.Join(o.selector.roles, " or "))
	}
	return fleet.Each(hosts, func(host clusterfile.Host) error {
		if seen := o.seen[host.Address]; seen != nil && seen.Facts == nil && o.selector.addresses == nil {
			o.session.Reporter.Note(host.Address + " cannot be reached, so sealos " + o.cmd.Name() + " leaves it out: once it is back, run the image again with --force")
			return nil
		}
		o.session.Introduce(o.spec, host)
		if err := do(host.Address, len(hosts) == 1); err != nil {
			return fmt.Errorf("%s: %w", host.Address, err)
		}
		return nil
	})
}

// exec runs each line on each host. With several hosts, each line of output starts with its host.
func (o onHosts) exec(lines []string) error {
	var screen sync.Mutex
	return o.each(func(host string, alone bool) error {
		streams := []io.Writer{o.cmd.OutOrStdout(), o.cmd.ErrOrStderr()}
		for i, stream := range streams {
			if !alone {
				labelled := progress.Lines(func(text string) {
					screen.Lock()
					defer screen.Unlock()
					fmt.Fprintln(stream, host+":", text)
				})
				defer labelled.Close()
				streams[i] = labelled
			}
		}
		for _, line := range lines {
			err := o.session.Fleet.Client(host).Exec(o.cmd.Context(), node.Command{Argv: []string{"bash", "-c", line}}, streams[0], streams[1])
			if exit, ok := errors.AsType[*node.ExitError](err); ok {
				return fmt.Errorf("exit status %d", exit.Code)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// scp copies what pack writes to each host.
func (o onHosts) scp(pack func(io.Writer) error, target string) error {
	return o.each(func(host string, _ bool) error {
		return o.session.Fleet.Client(host).CopyIn(o.cmd.Context(), target, pack)
	})
}

func (t *target) onHosts(selector *selector, use func(onHosts) error) error {
	return t.with(false, func(_ context.Context, s *engine.Session) error {
		current, err := s.Existing()
		if err != nil {
			return err
		}
		return use(onHosts{t.cmd, s, &current.Spec, selector, nil})
	})
}

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "exec LINE...",
		Short:   "Run shell lines on hosts, as root",
		Long:    "Exec runs each argument as a shell line of its own, on all hosts at once.",
		Example: "  slipway exec 'df -h /var'\n  slipway exec -r master 'kubectl get nodes'",
		Args:    cobra.MinimumNArgs(1),
	}
	t, selector := newTarget(cmd), addSelector(cmd)
	cmd.RunE = func(_ *cobra.Command, lines []string) error {
		return t.onHosts(selector, func(o onHosts) error { return o.exec(lines) })
	}
	return cmd
}

func scpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "scp SOURCE TARGET",
		Short:   "Copy a file or folder to hosts",
		Example: "  slipway scp ./site-ca.crt /usr/local/share/ca-certificates/\n  slipway scp -r node ./tools /opt/tools",
		Args:    cobra.ExactArgs(2),
	}
	t, selector := newTarget(cmd), addSelector(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return t.onHosts(selector, func(o onHosts) error {
			return o.scp(func(w io.Writer) error { return archive.Pack(w, args[0]) }, args[1])
		})
	}
	return cmd
}

// callback answers an image's use of sealos exec and sealos scp on the host origin, over this run's
// own connections. It reads no file of this machine, and reaches only the cluster's hosts.
func callback(s *engine.Session, in plan.Input, origin string) node.Callback {
	return func(ctx context.Context, argv []string, cwd string, stdout, stderr io.Writer) int {
		exec := &cobra.Command{Use: "exec LINE...", Args: cobra.MinimumNArgs(1)}
		scp := &cobra.Command{Use: "scp SOURCE TARGET", Args: cobra.ExactArgs(2)}
		execOn, scpOn := onHosts{exec, s, in.Spec, addSelector(exec), in.Hosts}, onHosts{scp, s, in.Spec, addSelector(scp), in.Hosts}
		exec.RunE = func(_ *cobra.Command, lines []string) error { return execOn.exec(lines) }
		scp.RunE = func(_ *cobra.Command, args []string) error {
			source := args[0]
			if !path.IsAbs(source) {
				source = path.Join(cwd, source)
			}
			return scpOn.scp(func(w io.Writer) error { return s.Fleet.Reader(origin).CopyOut(ctx, source, w) }, args[1])
		}
		root := &cobra.Command{Use: argv[0], Short: "While an image's command runs, exec and scp reach the cluster's hosts", SilenceUsage: true}
		root.PersistentFlags().StringP("cluster", "c", "", "ignored")
		root.PersistentFlags().Bool("debug", false, "ignored")
		root.CompletionOptions.DisableDefaultCmd = true
		root.AddCommand(exec, scp)
		root.SetArgs(append([]string{}, argv[1:]...))
		root.SetOut(stdout)
		root.SetErr(stderr)
		if root.ExecuteContext(ctx) != nil {
			return 1
		}
		return 0
	}
}
