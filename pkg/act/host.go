package act

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/clusterfile"
	"slipway/pkg/fleet"
	"slipway/pkg/node"
	"slipway/pkg/pki"
	"slipway/pkg/plan"
	"slipway/pkg/state"
	"slipway/pkg/transfer"
)

// MasterCopy is a master's copy of the state, which has the given serial.
func MasterCopy(host *node.Client, serial int64) state.Copy {
	return state.Copy{Serial: serial, Write: func(ctx context.Context, data []byte) error {
		_, err := host.WriteFiles(ctx, node.File{Path: plan.StatePath, Data: data})
		return err
	}}
}

func (d doing) claim(ctx context.Context, a plan.Claim) error {
	if err := d.host.Claim(ctx, a.Claim); err != nil {
		return err
	}
	if a.Role == clusterfile.RoleMaster {
		d.Keeper.Detach(d.step.Host)
		d.Keeper.Attach(d.step.Host, MasterCopy(d.host, 0))
	}
	for _, dir := range a.SetAside {
		if err := d.host.SetAside(ctx, dir); err != nil {
			return err
		}
	}
	return d.host.Preserve(ctx, a.Preserve...)
}

func (d doing) send(ctx context.Context, a plan.Send) error {
	options := transfer.Options{RelayIP: a.RelayIP, Priority: a.Priority}
	return d.Sender.Send(ctx, d.host, a.Dir, a.Files, options, func(done, total int64) { d.Reporter.Progress(d.step, done, total) })
}

func (d doing) write(ctx context.Context, a plan.Write) error {
	if a.Helper != "" {
		if _, err := d.host.InstallSelf(ctx, a.Helper); err != nil {
			return err
		}
	}
	if _, err := d.host.WriteFiles(ctx, a.Files...); err != nil || a.Remove == nil {
		return err
	}
	return d.host.RemoveFiles(ctx, a.Remove...)
}

func (d doing) run(ctx context.Context, a plan.Run) error {
	err := d.host.Run(ctx, a.Command, d.log, d.log)
	if a.Optional && errors.As(err, new(*node.ExitError)) {
		_, err = fmt.Fprintln(d.log, "ignored:", err)
	}
	return err
}

func (d doing) command(ctx context.Context, argv ...string) error {
	return d.host.Run(ctx, node.Command{Argv: argv}, d.log, d.log)
}

// job shows the output of an image's own commands, which are the jobs that may call back.
func (d doing) job(ctx context.Context, job node.Job) (node.JobEntry, error) {
	output := d.Reporter.Output(d.step, job.Callback)
	defer output.Close()
	entry, err := d.host.RunJob(ctx, job, output)
	if exit := new(node.ExitError); job.Callback && errors.As(err, &exit) {
		err = fmt.Errorf("the command exited with status %d:\n%s\nIf it has done its work all the same, add --skip-failed", exit.Code, exit.Output) //nolint:staticcheck // a sentence for the operator
	}
	return entry, err
}

func (d doing) release(ctx context.Context, a plan.Release) error {
	d.Keeper.Detach(d.step.Host)
	if err := d.host.Release(ctx, a.Release); err != nil {
		return err
	}
	return d.Fleet.Leave(ctx, d.step.Host)
}

func (d doing) tidy(ctx context.Context, a plan.Tidy) error {
	if err := fleet.Each(a.Dirs, func(dir string) error { return d.host.RemoveDir(ctx, dir) }); err != nil {
		return err
	}
	_, err := d.host.Prune(ctx)
	return err
}

// registryCredentials leaves those of an earlier run if they still fit, since new ones would restart the registry.
func (d doing) registryCredentials(ctx context.Context, a plan.RegistryCredentials) error {
	logins := path.Join(a.Dir, "registry_htpasswd")
	if old, err := d.host.ReadFile(ctx, logins); err == nil {
		user, hash, _ := strings.Cut(strings.TrimSpace(string(old)), ":")
		if user == a.User && bcrypt.CompareHashAndPassword([]byte(hash), []byte(a.Password)) == nil {
			return nil
		}
	}
	// The registry hashes the password again for each request. Hosts hold it in clear anyway, for root alone.
	hash, err := bcrypt.GenerateFromPassword([]byte(a.Password), bcrypt.MinCost)
	if err != nil {
		return fmt.Errorf("registryPassword: %w", err)
	}
	var files []node.File
	if a.Domain != "" {
		pair, err := d.Secrets.RegistryAuthority.IssueServer(a.Domain, pki.Century)
		if err != nil {
			return err
		}
		files = []node.File{{Path: path.Join(a.Dir, "registry.crt"), Data: []byte(pair.Cert)}, {Path: path.Join(a.Dir, "registry.key"), Data: []byte(pair.Key)}}
	}
	_, err = d.host.WriteFiles(ctx, append(files, node.File{Path: logins, Data: fmt.Appendf(nil, "%s:%s\n", a.User, hash)})...)
	return err
}

func (d doing) push(ctx context.Context, a plan.Push) error {
	site := a.Registry
	_, err := registry.Push(ctx, a.Files, registry.Site{
		Address: site.Address, Namespace: site.Namespace, Username: site.Username, Password: site.Password,
		CA: []byte(site.CA), Insecure: site.Insecure, Progress: d.log,
	})
	return err
}
