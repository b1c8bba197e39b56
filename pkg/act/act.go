// Package act carries out the actions of a plan. It decides nothing.
package act

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"slipway/pkg/etcd"
	"slipway/pkg/fleet"
	"slipway/pkg/graph"
	"slipway/pkg/kube"
	"slipway/pkg/node"
	"slipway/pkg/plan"
	"slipway/pkg/state"
	"slipway/pkg/transfer"
)

// Reporter is told what happens within steps.
type Reporter interface {
	// Progress is told how many of a step's bytes have arrived.
	Progress(step graph.Step, done, total int64)
	// Output takes what a step's commands print. If shown, the operator should see it, and not just the log.
	Output(step graph.Step, shown bool) io.WriteCloser
	Note(text string)
}

// Actor has all that actions need during one run.
type Actor struct {
	Fleet    *fleet.Fleet
	Sender   *transfer.Sender
	Keeper   *state.Keeper
	Local    state.Local
	Reporter Reporter
	Secrets  state.Secrets
	Masters  []plan.Master
	Token    string
	// Patience bounds each wait for the cluster.
	Patience time.Duration

	// failed has the hosts on which a step has failed.
	failed sync.Map
	mu     sync.Mutex
	apis   map[string]*kube.Client
}

// doing is one step under way.
type doing struct {
	*Actor
	step graph.Step
	// host is nil for a step on the cluster.
	host *node.Client
	log  io.Writer
}

// Do carries out a step's action.
func (a *Actor) Do(ctx context.Context, step plan.Step) error {
	log := a.Reporter.Output(step.Step, false)
	defer log.Close()
	d := doing{Actor: a, step: step.Step, log: log}
	if step.Host != "" {
		d.host = a.Fleet.Client(step.Host)
	}
	err := d.do(ctx, step.Action)
	if err != nil {
		a.failed.Store(step.Host, true)
	}
	return err
}

func (d doing) do(ctx context.Context, action plan.Action) error {
	switch a := action.(type) {
	case nil:
		return nil
	case plan.Sequence:
		for _, next := range a {
			if err := d.do(ctx, next); err != nil {
				return err
			}
		}
		return nil
	case plan.Claim:
		return d.claim(ctx, a)
	case plan.Send:
		return d.send(ctx, a)
	case plan.Write:
		return d.write(ctx, a)
	case plan.Names:
		return d.host.SetHostsEntries(ctx, a.Addresses)
	case plan.Run:
		return d.run(ctx, a)
	case plan.Job:
		_, err := d.job(ctx, a.Job)
		return err
	case plan.ForgetJobs:
		return d.host.ForgetJobs(ctx, a.Prefix)
	case plan.Flush:
		return d.host.Flush(ctx)
	case plan.StopPods:
		return d.host.StopPods(ctx)
	case plan.Release:
		return d.release(ctx, a)
	case plan.Tidy:
		return d.tidy(ctx, a)
	case plan.RegistryCredentials:
		return d.registryCredentials(ctx, a)
	case plan.Configure:
		return d.configure(ctx, a)
	case plan.Pull:
		return d.pull(ctx, a)
	case plan.KubeletIdentity:
		return d.kubeletIdentity(ctx, a)
	case plan.ShareKubeconfig:
		return d.shareKubeconfig(ctx, a)
	case plan.CheckGates:
		return d.checkGates(ctx, a)
	case plan.ListTools:
		return d.listTools(ctx, a)
	case plan.CopyTools:
		return d.copyTools(ctx, a)
	case plan.Push:
		return d.push(ctx, a)
	case plan.AwaitEtcd:
		return d.withEtcd([]string{d.step.Host}, func(c *etcd.Client) error { return c.AwaitHealthy(ctx) })
	case plan.Promote:
		return d.withEtcd(d.others(), func(c *etcd.Client) error { return c.Promote(ctx, a.Member) })
	case plan.RemoveMember:
		return d.withEtcd(a.Through, func(c *etcd.Client) error { return c.Remove(ctx, a.Member) })
	case plan.Checkpoint:
		return d.checkpoint(ctx, a)
	case plan.Salvage:
		return d.salvage(ctx, a)
	case plan.SeedEtcd:
		return d.seedEtcd(ctx, a)
	case plan.AwaitAPI:
		api, err := d.api(d.step.Host)
		if err == nil {
			err = api.AwaitReady(ctx)
		}
		return d.explainAPI(ctx, err)
	}
	api, err := d.api("")
	if err != nil {
		return err
	}
	return d.ask(ctx, api, action)
}

// ask carries out the actions that go through the API.
func (d doing) ask(ctx context.Context, api *kube.Client, action plan.Action) error {
	switch a := action.(type) {
	case plan.AwaitControllers:
		return api.AwaitControllers(ctx)
	case plan.AwaitStaticPod:
		manifest, err := d.host.ReadFile(ctx, a.Path)
		if err != nil {
			return err
		}
		return d.explainAPI(ctx, api.AwaitStaticPod(ctx, a.Node, manifest))
	case plan.Token:
		if a.Delete {
			return api.DeleteToken(ctx, d.Token)
		}
		return api.CreateToken(ctx, d.Token, tokenLife)
	case plan.ChangeNode:
		return changeNode(ctx, api, a)
	case plan.MarkNode:
		return d.markNode(ctx, api, a)
	case plan.KeepNodes:
		return api.KeepNodes(ctx, a.MachineIDs)
	case plan.InstallDNS:
		return d.installDNS(ctx, api, a)
	case plan.RestartProxy:
		return api.RestartProxy(ctx, a.Revision)
	case plan.RestartDaemons:
		return api.RestartDaemons(ctx, a.Addresses)
	case plan.DeleteObjects:
		return api.Delete(ctx, a.Objects)
	case plan.Guest:
		return d.guest(ctx, api, a)
	case plan.Inventory:
		return d.inventory(ctx, api, a)
	case plan.Mend:
		return d.mend(ctx, api, a)
	case plan.Uninstall:
		return d.uninstall(ctx, api, a)
	case plan.Verify:
		return d.verify(ctx, api, a)
	}
	return fmt.Errorf("the plan has an action of the unknown type %T", action)
}

// api returns the client for one master's own API server or, if host is empty, for any.
func (a *Actor) api(host string) (client *kube.Client, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.apis == nil {
		a.apis = map[string]*kube.Client{}
	}
	if a.apis[host] == nil {
		masters := a.Masters
		if host != "" {
			masters = a.masters([]string{host})
		}
		a.apis[host], err = a.Fleet.API(a.Secrets.Authorities, a.Patience, masters...)
	}
	return a.apis[host], err
}

func (a *Actor) masters(hosts []string) []plan.Master {
	return slices.DeleteFunc(slices.Clone(a.Masters), func(m plan.Master) bool { return !slices.Contains(hosts, m.Host) })
}

// others are the masters but the step's own.
func (d doing) others() []string {
	var hosts []string
	for _, master := range d.Masters {
		if master.Host != d.step.Host {
			hosts = append(hosts, master.Host)
		}
	}
	return hosts
}
