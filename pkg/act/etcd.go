package act

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"slipway/pkg/etcd"
	"slipway/pkg/fleet"
	"slipway/pkg/node"
	"slipway/pkg/node/archive"
	"slipway/pkg/plan"
	"slipway/pkg/state"
	"slipway/pkg/transfer"
	"slipway/pkg/tree"
)

func (a *Actor) withEtcd(hosts []string, use func(*etcd.Client) error) error {
	client, err := a.Fleet.Etcd(a.Secrets.Authorities, a.Patience, a.masters(hosts)...)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// snapshot saves etcd's data, as one of the hosts has it, in the local folder.
func (d doing) snapshot(ctx context.Context, hosts []string) (snapshot state.Snapshot, revision int64, err error) {
	if err := d.Local.Make(); err != nil {
		return snapshot, 0, err
	}
	file := d.Local.Snapshot("new")
	err = d.withEtcd(hosts, func(c *etcd.Client) (err error) {
		revision, err = c.SaveSnapshot(ctx, file)
		return err
	})
	if err == nil {
		snapshot.Taken = time.Now()
		snapshot.Digest, err = d.Local.KeepSnapshot(file)
	}
	return snapshot, revision, err
}

func (d doing) checkpoint(ctx context.Context, a plan.Checkpoint) (err error) {
	if a.Snapshot, _, err = d.snapshot(ctx, d.others()); err != nil {
		return err
	}
	source := d.Local.Snapshot(a.Snapshot.Digest)
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	files := tree.Tree{{Path: string(a.Snapshot.Digest), Mode: 0o600, Size: info.Size(), Digest: a.Snapshot.Digest, Source: source}}
	// It holds every Secret, so it stays out of the shared cache, and no worker may fetch it.
	scratch, err := os.MkdirTemp(string(d.Local), "packed")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	sender := transfer.New(scratch)
	err = fleet.Each(d.others(), func(host string) error {
		return sender.Send(ctx, d.Fleet.Client(host), a.Dir, files, transfer.Options{}, nil)
	})
	if err == nil {
		d.Keeper.Update(func(s *state.State) { s.Checkpoint = &a.Checkpoint })
	}
	return err
}

// salvage lets each member replay its own log, alone, and keeps the data of the one that got furthest.
// A write that was acknowledged is on a majority of them.
func (d doing) salvage(ctx context.Context, a plan.Salvage) error {
	hosts := slices.Sorted(maps.Keys(a.Masters))
	err := fleet.Each(hosts, func(host string) error {
		return startAlone(ctx, d.Fleet.Client(host), a.Manifest, a.Masters[host], d.masters([]string{host})[0].API.Addr())
	})
	if err != nil {
		return err
	}
	var best state.Snapshot
	var furthest int64
	for _, host := range hosts {
		snapshot, revision, err := d.snapshot(ctx, []string{host})
		if err != nil {
			return fmt.Errorf("%s: %w", host, err)
		}
		if revision > furthest {
			best, furthest = snapshot, revision
		}
	}
	d.Keeper.Update(func(s *state.State) { s.Seed = &best })
	return nil
}

// startAlone runs a master's etcd at its new address, with no peers and no API server to write to it.
func startAlone(ctx context.Context, host *node.Client, manifest string, old, now netip.Addr) error {
	data, err := host.ReadFile(ctx, manifest)
	if err != nil {
		return err
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal(data, &pod); err != nil || len(pod.Spec.Containers) == 0 {
		return errors.Join(fmt.Errorf("%s is not etcd's pod", manifest), err)
	}
	command := &pod.Spec.Containers[0].Command
	for i, argument := range *command {
		for _, port := range []uint16{etcd.ClientPort, etcd.PeerPort} {
			argument = strings.ReplaceAll(argument, "//"+netip.AddrPortFrom(old, port).String(), "//"+netip.AddrPortFrom(now, port).String())
		}
		(*command)[i] = argument
	}
	if !slices.Contains(*command, "--force-new-cluster") {
		*command = append(*command, "--force-new-cluster")
	}
	if data, err = yaml.Marshal(pod); err != nil {
		return err
	}
	for _, command := range []node.Command{
		{Argv: []string{"rm", "-f", "--", path.Join(path.Dir(manifest), "kube-apiserver.yaml")}},
		{Argv: []string{"install", "-m", "0600", "/dev/stdin", path.Dir(path.Dir(manifest)) + "/etcd.alone"}, Stdin: data},
		{Argv: []string{"mv", "-f", "--", path.Dir(path.Dir(manifest)) + "/etcd.alone", manifest}},
		{Argv: []string{"systemctl", "restart", "kubelet"}},
	} {
		if err := host.Run(ctx, command, nil, nil); err != nil {
			return err
		}
	}
	return nil
}

func (d doing) seedEtcd(ctx context.Context, a plan.SeedEtcd) error {
	member, arriving := path.Join(a.DataDir, "member"), path.Join(a.DataDir, "arriving")
	facts, err := d.host.Facts(ctx, node.Query{Files: []string{member}})
	if err != nil {
		return err
	}
	if _, seeded := facts.Files[member]; seeded {
		return nil
	}
	var seed state.Snapshot
	d.Keeper.Read(func(s *state.State) { seed = *s.Seed })
	scratch, err := os.MkdirTemp(string(d.Local), "restore")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := etcd.Restore(d.Local.Snapshot(seed.Digest), scratch, a.Member, a.InitialCluster, string(seed.Digest)); err != nil {
		return fmt.Errorf("restoring the etcd snapshot: %w", err)
	}
	if err := errors.Join(d.command(ctx, "install", "-d", "-m", "0700", "--", a.DataDir), d.command(ctx, "rm", "-rf", "--one-file-system", "--", arriving)); err != nil {
		return err
	}
	if err := d.host.CopyIn(ctx, arriving, func(w io.Writer) error { return archive.Pack(w, filepath.Join(scratch, "member")) }); err != nil {
		return err
	}
	if err := d.command(ctx, "sync", "-f", arriving); err != nil {
		return err
	}
	return d.command(ctx, "mv", "-T", "--", arriving, member)
}
