package node_test

import (
	"os"
	"testing"

	"slipway/pkg/node"
	nt "slipway/pkg/node/nodetest"
	"slipway/pkg/tree"
)

func TestWriteFilesReportsChangesAndRemoveFilesRestores(t *testing.T) {
	host := nt.NewHost(t)
	client, old, fresh := host.Client(), host.Path("etc/old"), host.Path("etc/new/dir/file")
	nt.Write(t, old, "theirs")
	write := func(content string, want ...string) {
		t.Helper()
		changed, err := client.WriteFiles(t.Context(), node.File{Path: old, Data: []byte(content)}, node.File{Path: fresh, Mode: 0o640})
		nt.Must(t, err)
		nt.Equal(t, "changed", changed, want)
	}
	write("ours", old, fresh)
	write("ours")
	write("ours again", old)
	_, err := client.WriteFiles(t.Context(), node.File{Path: "relative"})
	nt.Fails(t, err, "absolute")

	foreign := host.Path("etc/foreign")
	nt.Write(t, foreign, "kept")
	nt.Must(t, client.RemoveFiles(t.Context(), old, fresh, foreign))
	left, err := tree.Scan(host.Path("etc"))
	nt.Must(t, err)
	nt.Equal(t, "etc", left.Digest(), tree.Tree{tree.Inline("foreign", 0o644, []byte("kept")), tree.Inline("old", 0o644, []byte("theirs"))}.Digest())
}

func TestReleaseLeavesTheFilesAsTheyWere(t *testing.T) {
	host := nt.NewHost(t)
	client, ctx := host.Client(), t.Context()
	for _, path := range []string{"etc/sysctl.conf", "var/lib/registry/theirs", "etc/cni/net.d/theirs", "etc/kubernetes/notes", "var/lib/containerd/theirs", "run/other"} {
		nt.Write(t, host.Path(path), path)
	}
	nt.Write(t, host.Path("etc/hosts"), "127.0.0.1 localhost")
	before, err := tree.Scan(host.Root)
	nt.Must(t, err)

	claim := node.Claim{Cluster: "one", UID: "1", Role: "master", Paths: []string{host.Path("data")}}
	nt.Must(t, client.Claim(ctx, claim))
	nt.Fails(t, client.Claim(ctx, node.Claim{Cluster: "two", UID: "2"}), "another cluster, one")
	nt.Must(t, client.Preserve(ctx, host.Path("etc/sysctl.conf"), host.Path("usr/bin/kubelet")))
	for range 2 {
		nt.Must(t, client.SetAside(ctx, host.Path("var/lib/registry")))
		nt.Must(t, client.SetAside(ctx, host.Path("etc/cni/net.d")))
		nt.Must(t, client.Symlink(ctx, "../../data", host.Path("var/lib/registry")))
	}
	nt.Must(t, client.SetHostsEntries(ctx, map[string]string{"apiserver.cluster.local": "::1"}))
	nt.Equal(t, "hosts", nt.Read(t, host.Path("etc/hosts")), "::1 apiserver.cluster.local # slipway\n127.0.0.1 localhost")
	nt.Fails(t, client.SetHostsEntries(ctx, map[string]string{"a\nb": "::1"}), "not a host name")
	for _, want := range []bool{true, false} {
		changed, err := client.InstallSelf(ctx, host.Path("usr/local/bin/slipway-node"))
		nt.Must(t, err)
		nt.Equal(t, "helper changed", changed, want)
	}
	for _, path := range []string{"etc/sysctl.conf", "usr/bin/kubelet", "etc/cni/net.d/ours", "etc/kubernetes/pki/ca.key", "var/lib/etcd/member/db", "data/x", "var/lib/containerd/since"} {
		nt.Write(t, host.Path(path), "by a hook")
	}
	nt.Must(t, client.Claim(ctx, claim))
	nt.Equal(t, "claim", *facts(t, client).Claim, claim)

	for range 2 {
		nt.Must(t, client.Release(ctx, node.Release{}))
	}
	nt.Must(t, os.Remove(host.Path("var/lib/containerd/since")))
	after, err := tree.Scan(host.Root)
	nt.Must(t, err)
	nt.Equal(t, "files", after, before)
}

func TestReleaseSparesAnUnclaimedHost(t *testing.T) {
	host := nt.NewHost(t)
	nt.Write(t, host.Path("var/lib/etcd/db"), "theirs")
	nt.Must(t, host.Client().Release(t.Context(), node.Release{Paths: []string{host.Path("var/lib/etcd")}}))
	nt.Equal(t, "etcd", nt.Read(t, host.Path("var/lib/etcd/db")), "theirs")
}
