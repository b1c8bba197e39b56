package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"slipway/pkg/etcd"
	"slipway/pkg/fleet"
	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/plan"
	"slipway/pkg/ssh"
	"slipway/pkg/state"
)

// glance bounds one question to a server that may be down.
const glance = 5 * time.Second

// observeHosts visits hosts, and adds what it sees of those that it has not seen yet.
func (s *Session) observeHosts(ctx context.Context, in *plan.Input, logins map[string]ssh.Login) error {
	maps.DeleteFunc(logins, func(address string, _ ssh.Login) bool { return in.Hosts[address] != nil })
	if err := s.visit(ctx, logins); err != nil {
		return err
	}
	query := plan.Query(in.Spec, in.State)
	for address := range logins {
		in.Hosts[address] = &plan.Host{Err: s.visits[address].err}
	}
	return errors.Join(fleet.Each(slices.Collect(maps.Keys(logins)), func(address string) error {
		if host := in.Hosts[address]; host.Err == nil {
			if host.Err = look(ctx, s.Fleet.Reader(address), query, plan.LayoutOf(in.Spec), host); host.Err != nil {
				host.Facts = nil
			}
		}
		return nil
	}), ctx.Err())
}

func look(ctx context.Context, reader *node.Reader, query node.Query, layout plan.Layout, host *plan.Host) (err error) {
	if host.Facts, err = reader.Facts(ctx, query); err != nil {
		return err
	}
	files, err := reader.ReadFiles(ctx, "/etc/hosts", plan.UndoPath)
	if err != nil {
		return err
	}
	host.Names = string(files["/etc/hosts"])
	if data := files[plan.UndoPath]; data != nil {
		if err := json.Unmarshal(data, &host.Undo); err != nil {
			return fmt.Errorf("%s: %w", plan.UndoPath, err)
		}
	}
	host.Drift = map[string][]string{}
	var mu sync.Mutex
	return fleet.Each(slices.Collect(maps.Keys(host.Facts.Placed)), func(dir string) (err error) {
		if dir == layout.Registry() {
			if host.Registry, err = reader.Manifest(ctx, dir); err != nil {
				return err
			}
		}
		drift, err := reader.Drift(ctx, dir)
		mu.Lock()
		defer mu.Unlock()
		host.Drift[dir] = drift
		return err
	})
}

// masterOf is where a recorded master's API server listens.
func masterOf(s *state.State, was *state.Host, address string) (plan.Master, *kubeadm.Config, error) {
	config, err := kubeadm.New(s.Settings[s.Published])
	if err != nil {
		return plan.Master{}, nil, err
	}
	return plan.Master{Host: address, API: netip.AddrPortFrom(was.NodeAddresses[0], uint16(config.APIPort()))}, config, nil //nolint:gosec // a port
}

// observeCluster asks each master how it is, and the API for the nodes and what applications have lost.
func (s *Session) observeCluster(ctx context.Context, in *plan.Input) (*kube.Client, error) {
	if !in.State.Founded() {
		return nil, nil
	}
	var mu sync.Mutex
	var api *kube.Client
	err := fleet.Each(slices.Collect(maps.Keys(in.Hosts)), func(address string) error {
		host := in.Hosts[address]
		if host.Facts == nil {
			return nil
		}
		was := in.State.Host(host.Facts.MachineID)
		if was == nil || !was.Master || !holds(host.Facts, was.NodeAddresses[0]) {
			return nil
		}
		client, err := s.observeMaster(ctx, in.State, was, address, host)
		mu.Lock()
		defer mu.Unlock()
		if host.Serving {
			api = client
		}
		return err
	})
	if err != nil || api == nil {
		return nil, err
	}
	cluster := &plan.Cluster{Lost: map[string]plan.Lost{}}
	if cluster.Nodes, err = api.Nodes(ctx); err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	in.Cluster = cluster
	return api, fleet.Each(in.State.Images, func(image *state.Image) error {
		if !in.Whole && !slices.Contains(in.NamedImages, image.Repository) {
			return nil
		}
		lost, err := findLost(ctx, api, image)
		mu.Lock()
		defer mu.Unlock()
		cluster.Lost[image.Repository] = lost
		return err
	})
}

func holds(facts *node.Facts, address netip.Addr) bool {
	return slices.ContainsFunc(facts.Interfaces, func(link node.Interface) bool {
		return slices.ContainsFunc(link.Addresses, func(prefix netip.Prefix) bool { return prefix.Addr() == address })
	})
}

func (s *Session) observeMaster(ctx context.Context, recorded *state.State, was *state.Host, address string, host *plan.Host) (*kube.Client, error) {
	master, config, err := masterOf(recorded, was, address)
	if err != nil {
		return nil, err
	}
	api, err := s.Fleet.API(recorded.Secrets.Authorities, s.Patience, master)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() { host.Serving = api.Ready(ctx) == nil })
	if config.ExternalEtcd() != nil || !slices.Contains(host.Facts.ListeningPorts, etcd.ClientPort) {
		return api, nil
	}
	client, err := s.Fleet.Etcd(recorded.Secrets.Authorities, s.Patience, master)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	host.Voting = client.Healthy(ctx) == nil
	return api, nil
}

// findLost lists what an application made and the cluster no longer has.
func findLost(ctx context.Context, api *kube.Client, image *state.Image) (plan.Lost, error) {
	var lost plan.Lost
	missing, err := api.Missing(ctx, image.Select(func(o state.Object) bool { return (o.Created || o.Declared) && !o.Passing() }))
	if err != nil {
		return lost, err
	}
	charted := map[string]bool{}
	for _, release := range image.Releases {
		installed, err := api.Installed(ctx, release)
		if err != nil {
			return lost, err
		}
		if !installed {
			lost.Objects, lost.NeedsCommands = append(lost.Objects, release.String()), true
		} else if len(missing) > 0 {
			objects, err := api.ReleaseObjects(ctx, release)
			if err != nil {
				return lost, err
			}
			for _, object := range objects {
				charted[object.String()] = true
			}
		}
	}
	for _, object := range missing {
		lost.Objects, lost.NeedsCommands = append(lost.Objects, object.String()), lost.NeedsCommands || !charted[object.String()]
	}
	return lost, nil
}

// checkLinks has hosts connect to the ports at which others will listen.
func (s *Session) checkLinks(ctx context.Context, links []plan.Link) error {
	listeners, probes, targets := map[string]string{}, map[string][]string{}, map[string]string{}
	for _, link := range links {
		address := link.Address.String()
		listeners[link.To], probes[link.From], targets[address] = address, append(probes[link.From], address), link.To
	}
	listening := slices.Collect(maps.Keys(listeners))
	err := fleet.Each(listening, func(host string) error {
		_, err := s.Fleet.Reader(host).Listen(ctx, listeners[host])
		return err
	})
	var mu sync.Mutex
	var problems plan.Problems
	if err == nil {
		err = fleet.Each(slices.Collect(maps.Keys(probes)), func(host string) error {
			failed, err := s.Fleet.Reader(host).Probe(ctx, probes[host]...)
			mu.Lock()
			defer mu.Unlock()
			for address, reason := range failed {
				problems = append(problems, plan.Problem{
					Host: host, Cause: fmt.Sprintf("it cannot reach the master %s at %s: %s", targets[address], address, reason),
					Mend: "open that port between them, or set nodeAddress to a network that they share",
				})
			}
			return err
		})
	}
	if err = errors.Join(err, fleet.Each(listening, func(host string) error { return s.Fleet.Reader(host).Unlisten(ctx) })); err != nil || problems == nil {
		return err
	}
	slices.SortFunc(problems, func(a, b plan.Problem) int { return strings.Compare(a.Host+a.Cause, b.Host+b.Cause) })
	return problems
}
