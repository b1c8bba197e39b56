package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"slipway/pkg/await"
)

// scenario is a series of timed rows on one set of hosts.
type scenario struct {
	name           string
	hosts          int
	needsPublished bool
	run            func(*trial)
}

func scenarios() []scenario {
	return []scenario{
		{name: "create-3", hosts: 4, run: func(t *trial) {
			t.create("Create 1 master and 2 workers, v1.34.3", t.repository+":v1.34.3", 1, 3)
			t.operate()
		}},
		{name: "create-old", hosts: 3, run: func(t *trial) { t.create("Create 1 master and 2 workers, v1.24.3", t.repository+":v1.24.3", 1, 3) }},
		{name: "create-published", hosts: 3, needsPublished: true, run: func(t *trial) {
			t.create("Create 1 master and 2 workers, both on the published-style image", t.published+":v1.34.3", 1, 3)
		}},
		{name: "create-6", hosts: 6, run: func(t *trial) { t.create("Create 3 masters and 3 workers", t.repository+":v1.34.3", 3, 6) }},
		{name: "create-16", hosts: 16, run: func(t *trial) { t.create("Create 1 master and 15 workers", t.repository+":v1.34.3", 1, 16) }},
		{name: "images", hosts: 1, run: (*trial).images},
	}
}

// create times a cluster up to the finish line: a pod on every node has fetched a page from a Service by its name.
func (t *trial) create(row, kubernetes string, masters, hosts int) {
	for _, app := range []string{"routed-cni", "probe"} {
		// The peer may write into a build's folder.
		dir := filepath.Join(t.scratch, app)
		t.err = errors.Join(t.err, os.RemoveAll(dir), os.CopyFS(dir, os.DirFS("test/apps/"+app)))
		t.do("build", "--save-image=false", "-t", "localhost/bench/"+app, dir)
	}
	args := []string{
		"run", kubernetes, "localhost/bench/routed-cni", "localhost/bench/probe", "-e", fmt.Sprint("NODES=", hosts),
		"--masters", t.addresses(1, masters), "--nodes", t.addresses(masters+1, hosts), "-i", t.lab.KeyFile(),
	}
	if !t.isSlipway() {
		t.time(row, args...)
		return
	}
	trace := filepath.Join(t.scratch, "trace.json")
	t.time(row, append(args, "--trace", trace)...)
	t.printCriticalPath(trace)
}

// operate times the everyday commands on the cluster of three.
func (t *trial) operate() {
	t.time("Run true on three hosts", "exec", "true")
	if t.isSlipway() {
		t.time("Check every host, with nothing to do", "status", "--repair")
	}
	dir := t.largeApplication()
	build, install := []string{"build", "-t", "localhost/bench/large", dir}, []string{"run", "-f", "localhost/bench/large"}
	t.time("Build an application of 200 MB and 2,000 files", build...)
	t.time("Run it", install...)
	t.writeRandom(filepath.Join(dir, "files", "0"), 2_000)
	t.time("Build it again, one file changed", build...)
	t.time("Run it again", install...)
	t.do("rmi", "-f", "localhost/bench/large")

	t.timed("Add a worker, until its Node exists", func() {
		args := []string{"add", "--nodes", t.addresses(4, 4), "-i", t.lab.KeyFile()}
		if t.isSlipway() {
			args = append(args, "--wait=false") // the benchmark's pod network does not follow new hosts
		}
		t.do(args...)
		t.err = errors.Join(t.err, await.Success(t.ctx, time.Minute, func(ctx context.Context) error {
			_, err := t.lab.Exec(ctx, 1, "kubectl --kubeconfig /etc/kubernetes/admin.conf get node node4")
			return err
		}))
	})
	t.time("Reset four hosts", "reset", "--force")
}

// largeApplication has 2,000 small files and ten that make up the rest of 200 MB.
func (t *trial) largeApplication() string {
	dir := filepath.Join(t.scratch, "large")
	kubefile := "FROM scratch\nCOPY . .\nCMD [\"true\"]\n"
	t.err = errors.Join(t.err, os.MkdirAll(filepath.Join(dir, "files"), 0o700), os.WriteFile(filepath.Join(dir, "Kubefile"), []byte(kubefile), 0o600))
	for i := range 2010 {
		size := 2_000
		if i >= 2000 {
			size = 19_600_000
		}
		t.writeRandom(filepath.Join(dir, "files", fmt.Sprint(i)), size)
	}
	return dir
}

func (t *trial) writeRandom(path string, size int) {
	data := make([]byte, size)
	_, err := rand.Read(data)
	t.err = errors.Join(t.err, err, os.WriteFile(path, data, 0o600))
}

func (t *trial) images() {
	archive := filepath.Join(t.scratch, "kubernetes.tar")
	t.time("Save the Kubernetes image", "save", "-o", archive, t.repository+":v1.34.3")
	t.err = errors.Join(t.err, os.RemoveAll(archive))
	t.time("List images", "images")
}
