package speccmd

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"slipway/pkg/clusterfile"
	"slipway/pkg/ssh"
)

// FileFlags say which Clusterfile to load, and with what.
type FileFlags struct {
	cmd     *cobra.Command
	options clusterfile.Options
	env     []string
}

// AddFileFlags gives a command -f, --values, --set, -e, --config-file and --tfjson.
func AddFileFlags(cmd *cobra.Command) *FileFlags {
	f := AddExtraFlags(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.options.File, "Clusterfile", "f", "Clusterfile", "the `file` to read, or - for standard input")
	flags.StringSliceVar(&f.options.Values, "values", nil, "a `file` or URL of values for the Clusterfile's template")
	flags.StringArrayVar(&f.options.Set, "set", nil, "a value for the Clusterfile's template, as `key=value`")
	return f
}

// AddExtraFlags gives a command that reads no Clusterfile -e, --config-file and --tfjson, for Env and Extend.
func AddExtraFlags(cmd *cobra.Command) *FileFlags {
	f := &FileFlags{cmd: cmd}
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.env, "env", "e", nil, "a variable for the images, as `NAME=value`")
	flags.StringSliceVar(&f.options.ConfigFiles, "config-file", nil, "a `file` of further Config or kubeadm documents")
	flags.StringVar(&f.options.TFJSON, "tfjson", "", "a `file` of hosts from \"terraform output -json\", or - for standard input")
	return f
}

// Env returns the variables of -e.
func (f *FileFlags) Env() (map[string]string, error) { return clusterfile.ParseEnv(f.env) }

// Load reads and validates the Clusterfile. Warnings go to the command's standard error.
func (f *FileFlags) Load() (*clusterfile.Cluster, error) {
	options := f.withStreams()
	var err error
	if options.Env, err = f.Env(); err != nil {
		return nil, err
	}
	cluster, err := clusterfile.Load(f.cmd.Context(), options)
	if missing, ok := errors.AsType[*os.PathError](err); ok && missing.Path == options.File && !f.cmd.Flags().Changed("Clusterfile") {
		return nil, fmt.Errorf("%w: name a file with -f, or start one with `slipway init clusterfile`", err)
	}
	return cluster, err
}

// Extend adds what --config-file and --tfjson hold to a spec.
func (f *FileFlags) Extend(cluster *clusterfile.Cluster) error {
	return cluster.Extend(f.withStreams())
}

func (f *FileFlags) withStreams() clusterfile.Options {
	options := f.options
	options.Stdin = f.cmd.InOrStdin()
	options.Warn = func(warning string) { f.cmd.PrintErrln("warning:", warning) }
	return options
}

// HostFlags name hosts.
type HostFlags struct{ masters, nodes []string }

// AddHostFlags gives a command --masters and --nodes.
func AddHostFlags(cmd *cobra.Command) *HostFlags {
	f := &HostFlags{}
	cmd.Flags().StringArrayVar(&f.masters, "masters", nil, "control plane `hosts`: addresses or names with optional ports, ranges A-B, subnets")
	cmd.Flags().StringArrayVar(&f.nodes, "nodes", nil, "worker `hosts`, written as for --masters")
	return f
}

// Hosts returns the masters and then the workers, or none if neither flag was given.
func (f *HostFlags) Hosts() ([]clusterfile.Host, error) {
	masters, err := clusterfile.ParseHosts(strings.Join(f.masters, ","), clusterfile.RoleMaster)
	if err != nil {
		return nil, fmt.Errorf("--masters: %w", err)
	}
	nodes, err := clusterfile.ParseHosts(strings.Join(f.nodes, ","), clusterfile.RoleNode)
	if err != nil {
		return nil, fmt.Errorf("--nodes: %w", err)
	}
	// No hosts would mean this machine, which an empty shell variable must not bring about.
	if len(masters)+len(nodes) == 0 && len(f.masters)+len(f.nodes) > 0 {
		return nil, errors.New("--masters and --nodes name no host: give addresses, or leave the flags out")
	}
	return append(masters, nodes...), nil
}

// PasswordVariable holds the SSH password, for those who keep it off the command line.
const PasswordVariable = "SLIPWAY_SSH_PASSWORD"

// SSHFlags say how to log in.
type SSHFlags struct{ login ssh.Login }

// AddSSHFlags gives a command -u, -p, -i, --pk-passwd, --port, --jump and --passwd-file.
func AddSSHFlags(cmd *cobra.Command) *SSHFlags {
	f := &SSHFlags{}
	flags := cmd.Flags()
	flags.StringVarP(&f.login.User, "user", "u", "", "the SSH user's `name` (default from ~/.ssh/config, or root)")
	flags.VarP(secretFlag{&f.login.Passwd}, "passwd", "p", "the SSH and sudo `password`; --passwd-file and $"+PasswordVariable+" are safer")
	flags.StringVar(&f.login.PasswdFile, "passwd-file", "", "a `file` that holds the password")
	flags.StringVarP(&f.login.Pk, "pk", "i", "", "the `file` of a private key")
	flags.Var(secretFlag{&f.login.PkPasswd}, "pk-passwd", "the private key's `passphrase`")
	flags.Uint16Var(&f.login.Port, "port", 0, "the SSH `port` (default from ~/.ssh/config, or 22)")
	flags.StringVar(&f.login.Jump, "jump", "", "jump `hosts`, as [user@]host[:port],...")
	cmd.MarkFlagsMutuallyExclusive("passwd", "passwd-file")
	return f
}

// Login holds only what was given, so that Login().Over(saved) lets no default override a saved value.
func (f *SSHFlags) Login() ssh.Login {
	return clusterfile.AbsolutePaths(f.login).Over(ssh.Login{Passwd: os.Getenv(PasswordVariable)})
}
