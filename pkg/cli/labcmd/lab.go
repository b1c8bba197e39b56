// Package labcmd is the lab command.
package labcmd

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"slipway/internal/output"
	"slipway/pkg/home"
	"slipway/pkg/lab"
)

const defaultHosts = 3

// Commands returns the lab command.
func Commands() []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "lab",
		Short: "Make disposable hosts on this machine",
		Long: "A lab is a set of Debian hosts with systemd and sshd, on a network with no way\n" +
			"out. Host I is nodeI, at 10.77.0.(10+I). It needs root, runc and mmdebstrap.",
		Example: "  slipway lab up 3\n  slipway lab ssh 1\n  slipway lab down",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().String("name", "", "the lab's name (default $"+lab.NameVariable+`, or "default")`)
	cmd.AddCommand(upCommand(), downCommand(), statusCommand(), sshCommand(), execCommand(),
		hostCommand("stop", "Cut the power of hosts, which keep their disks", (*lab.Lab).Stop),
		hostCommand("start", "Boot stopped hosts", (*lab.Lab).Start),
		hostCommand("unplug", "Pull the network cables of hosts, which keep running", (*lab.Lab).Unplug),
		hostCommand("plug", "Put the network cables of hosts back", (*lab.Lab).Plug),
	)
	return []*cobra.Command{cmd}
}

// withLab opens the lab that the flags name.
func withLab(run func(cmd *cobra.Command, l *lab.Lab, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		dir, err := home.Find()
		if err != nil {
			return err
		}
		l, err := lab.Open(dir, cmd.Flag("name").Value.String())
		if err != nil {
			return err
		}
		l.Progress = cmd.ErrOrStderr()
		return run(cmd, l, args)
	}
}

func upCommand() *cobra.Command {
	var options lab.Options
	var rate string
	var asJSON output.JSONFlag
	cmd := &cobra.Command{
		Use:     "up [N]",
		Short:   "Start N hosts (3 unless told), or grow a running lab to N",
		Example: "  slipway lab up\n  slipway lab up 16 --rate 1gbit --name big",
		Args:    cobra.MaximumNArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) (err error) {
			n := defaultHosts
			if len(args) > 0 {
				if n, err = strconv.Atoi(args[0]); err != nil {
					return fmt.Errorf("%q is not a number of hosts", args[0])
				}
			} else if hosts, err := l.Hosts(); err == nil {
				n = len(hosts)
			}
			if rate != "" {
				if options.Rate, err = lab.ParseRate(rate); err != nil {
					return err
				}
			}
			if _, err := l.Up(cmd.Context(), n, options); err != nil {
				return err
			}
			return printStatus(cmd.OutOrStdout(), l, asJSON)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&rate, "rate", "", "limit every link to this speed, such as 1gbit")
	flags.BoolVar(&options.Internet, "internet", false, "let the hosts reach what this machine can (needs slirp4netns)")
	flags.BoolVar(&options.IPv6Only, "ipv6-only", false, "give the hosts no IPv4 address")
	flags.BoolVar(&options.SecondNetwork, "second-network", false, "add eth1, in 10.78.0.0/24")
	flags.BoolVar(&options.NoDefaultRoute, "no-default-route", false, "give the hosts no default route")
	flags.BoolVar(&options.JumpHost, "jump-host", false, "make the hosts reachable only through a jump host, 10.76.0.10")
	asJSON.Add(cmd.Flags())
	return cmd
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Remove the lab's hosts, their disks and the network",
		Example: "  slipway lab down",
		Args:    cobra.NoArgs,
		RunE:    withLab(func(cmd *cobra.Command, l *lab.Lab, _ []string) error { return l.Down(cmd.Context()) }),
	}
}

func hostCommand(verb, short string, act func(*lab.Lab, context.Context, int) error) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " I...",
		Short:   short,
		Example: "  slipway lab " + verb + " 2",
		Args:    cobra.MinimumNArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			numbers := make([]int, len(args))
			for i, arg := range args {
				var err error
				if numbers[i], err = hostNumber(l, arg); err != nil {
					return err
				}
			}
			for _, number := range numbers {
				if err := act(l, cmd.Context(), number); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

func sshCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:     "ssh I [COMMAND...]",
		Short:   "Log in to a host, or run a command on it",
		Example: "  slipway lab ssh 1\n  slipway lab ssh 1 kubectl get nodes -o wide",
		Args:    cobra.MinimumNArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			number, err := hostNumber(l, args[0])
			if err != nil {
				return err
			}
			command := args[1:]
			if len(command) > 0 && command[0] == "--" {
				command = command[1:]
			} else if len(command) > 0 && strings.HasPrefix(command[0], "-") {
				return errors.New("flags go before the host's number, as in slipway lab ssh --name big 1")
			}
			return become(l.SSH(cmd.Context(), user, number, command...))
		}),
	}
	cmd.Flags().StringVarP(&user, "user", "u", "root", "root, or ops (who has sudo)")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "exec -- COMMAND...",
		Short:   "Run a command of this machine inside the lab's network",
		Example: "  slipway lab exec -- curl http://10.77.0.12:30080",
		Args:    cobra.MinimumNArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			return become(l.Command(cmd.Context(), args[0], args[1:]...))
		}),
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// become replaces this process, so that the terminal, signals and exit status are the program's own.
func become(program *exec.Cmd) error {
	if program.Err != nil {
		return program.Err
	}
	return syscall.Exec(program.Path, program.Args, program.Environ())
}

func hostNumber(l *lab.Lab, arg string) (int, error) {
	number, err := strconv.Atoi(strings.TrimPrefix(arg, "node"))
	if arg == "jump" {
		number = lab.Jump
	} else if err != nil {
		return 0, fmt.Errorf("%q is not a host: give its number or name, such as 2 or node2", arg)
	}
	_, err = l.Host(number)
	return number, err
}
