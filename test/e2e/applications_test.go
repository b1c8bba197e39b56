package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"slipway/pkg/lab"
)

const shopTemplates = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: price}, data: {price: "{{ .Values.price }}"}}
---
{{- if eq (toString .Values.price) "2" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: sale}}
{{- end }}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: stock}
spec: {capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /srv/stock}, claimRef: {namespace: shop, name: stock}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: stock}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: till}
spec:
  selector: {matchLabels: {app: till}}
  template:
    metadata: {labels: {app: till}}
    spec:
      terminationGracePeriodSeconds: 0
      volumes: [{name: stock, persistentVolumeClaim: {claimName: stock}}]
      containers:
        - name: till
          image: busybox:1
          command: [sh, -c, "echo apples >/stock/list; exec sleep 1000"]
          volumeMounts: [{name: stock, mountPath: /stock}]
`

func TestAnApplicationsLife(t *testing.T) {
	long(t)
	s := newSite(t, 1, lab.Options{})
	shop := func(s *site, notice string) string {
		return s.build("shop", map[string]string{
			"Kubefile": "FROM scratch\nCOPY . .\nENV PRICE=1\n" +
				`CMD ["helm upgrade --install shop charts/shop -n shop --create-namespace --set price=$(PRICE)", "kubectl apply -n shop -f manifests"]`,
			"charts/shop/Chart.yaml":         "{apiVersion: v2, name: shop, version: 1.0.0}\n",
			"charts/shop/templates/all.yaml": shopTemplates,
			"manifests/notice.yaml":          "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + notice + "}}\n",
		})
	}
	holds := func(s *site, want string) {
		s.Helper()
		s.prints(1, `kubectl -n shop get configmaps,deployments,pvc -o name | grep -v root-ca | sed 's|.*/||' | xargs
			kubectl -n shop get configmap price --ignore-not-found -o jsonpath={.data.price}`, want)
	}
	s.slipway("run", kubernetes, router, shop(s, "open"), "--masters", s.addresses(1))
	holds(s, "open price till stock\n1")

	s.step("a changed value and a changed image leave exactly their objects", func(s *site) {
		s.slipway("run", shop(s, "late"), "-e", "PRICE=2")
		holds(s, "late price sale till stock\n2")
	})
	s.step("rollback goes back to the previous digest and values", func(s *site) {
		s.slipway("rollback", "e2e/shop")
		holds(s, "open price till stock\n1")
	})
	s.step("a Deployment that was deleted by hand is repaired", func(s *site) {
		s.on(1, "kubectl -n shop delete deployment till")
		s.contains(s.exits(2, "status"), "deployments.apps shop/till is missing")
		s.slipway("status", "--repair")
		holds(s, "open price till stock\n1")
	})
	s.step("masters keep only the current and the previous image", func(s *site) {
		s.slipway("run", shop(s, "third"))
		s.slipway("prune")
		s.prints(1, "grep -l 'helm upgrade' /var/lib/sealos/data/default/images/*/.slipway-image.json | wc -l", "2")
	})
	s.step("uninstall keeps the volume, its data and what is not the application's", func(s *site) {
		s.on(1, "kubectl -n shop create configmap mine")
		s.refuses([]string{"uninstall", "e2e/shop"}, "deployments.apps shop/till", "--force")
		s.slipway("uninstall", "e2e/shop", "--force")
		holds(s, "mine stock")
		s.prints(1, "helm list -Aq; cat /srv/stock/list", "apples")
		s.slipway("status")
	})
	s.step("a release that a killed install left pending does not block the repeat", func(s *site) {
		app := s.build("pending", map[string]string{
			"Kubefile":                  "FROM scratch\nCOPY . .\n" + `CMD ["helm install p charts/p --wait"]`,
			"charts/p/Chart.yaml":       "{apiVersion: v2, name: p, version: 1.0.0}\n",
			"charts/p/templates/p.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {nodeSelector: {open: 'yes'}, containers: [{name: p, image: 'busybox:1', command: [sleep, '1000']}]}}\n",
		})
		command, _ := s.start("run", app)
		s.eventually(1, "kubectl get pod p && pkill -KILL -x helm")
		s.contains(command.Wait().Error(), "exit status 1")
		s.on(1, "kubectl label node node1 open=yes")
		s.slipway("run", app)
		s.contains(s.on(1, "helm status p"), "deployed")
	})
}

// TestBundleInstallsOffline carries a signed bundle to an operator whose store is empty.
func TestBundleInstallsOffline(t *testing.T) {
	long(t)
	s := newSite(t, 2, lab.Options{})
	pinned, pinnedRef := s.pinnedApplication()
	file := s.clusterfile([]int{1}, []int{2}, []string{kubernetes, router, pinned}, "")
	key, signed, unsigned := filepath.Join(s.home, "key"), filepath.Join(s.home, "signed.bundle"), filepath.Join(s.home, "unsigned.bundle")
	s.slipway("keygen", key)
	s.slipway("bundle", "-f", file, "-o", signed, "--sign-key", key+".key")
	s.slipway("bundle", "-f", s.clusterfile([]int{1}, []int{2}, []string{router}, ""), "-o", unsigned)
	s.slipway("verify", signed, "--key", key+".pub")

	empty := append(s.emptyStore(), "--public-key", key+".pub", "--masters", s.addresses(1), "--nodes", s.addresses(2))
	before := s.picture(1)
	s.refuses(append([]string{"run", unsigned}, empty...), "sign")
	s.asBefore(1, before)
	s.slipway(append([]string{"run", signed}, empty...)...)
	s.prints(1, "kubectl get pods -l app=pinned -o jsonpath='{.items[0].status.phase} {.items[0].spec.containers[0].image}'", "Running "+pinnedRef)
}

// pinnedApplication builds an application whose pod names its image by an index's digest, in a
// registry that is gone afterwards. It returns the application, and that name.
func (s *site) pinnedApplication() (ref, pinned string) {
	s.Helper()
	rendered := s.TempDir()
	s.slipway("render", kubernetes, "-o", rendered)
	root, err := os.OpenRoot(filepath.Join(rendered, "registry"))
	s.must(err)
	const layout = "docker/registry/v2/"
	blob := func(d digest.Digest) string {
		return layout + "blobs/sha256/" + d.Encoded()[:2] + "/" + d.Encoded() + "/data"
	}
	link, err := root.ReadFile(layout + "repositories/library/busybox/_manifests/tags/1/current/link")
	s.must(err)
	manifest, err := root.Stat(blob(digest.Digest(link)))
	s.must(err)
	index := fmt.Sprintf(`{"schemaVersion":2,"mediaType":%q,"manifests":[{"mediaType":%q,"digest":%q,"size":%d,"platform":{"os":"linux","architecture":%q}}]}`,
		oci.MediaTypeImageIndex, oci.MediaTypeImageManifest, link, manifest.Size(), runtime.GOARCH)
	id := digest.FromString(index)
	for path, text := range map[string]string{blob(id): index, layout + "repositories/library/busybox/_manifests/revisions/sha256/" + id.Encoded() + "/link": id.String()} {
		s.must(errors.Join(root.MkdirAll(filepath.Dir(path), 0o700), root.WriteFile(path, []byte(text), 0o600)))
	}

	const address = "127.0.0.1:5055"
	server, output := s.start("registry", "serve", "filesystem", "-p", "5055", root.Name())
	s.awaitOutput(output, address)
	defer func() { s.must(server.Process.Kill()); _ = server.Wait() }()
	pinned = address + "/library/busybox@" + id.String()
	s.file("pinned/manifests/pod.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: pinned}, spec: {selector: {matchLabels: {app: pinned}},\n"+
		"  template: {metadata: {labels: {app: pinned}}, spec: {containers: [{name: p, imagePullPolicy: Always, image: '"+pinned+"', command: [sleep, '1000']}]}}}}\n")
	dir := filepath.Dir(s.file("pinned/Kubefile", "FROM scratch\nCOPY . .\n"+`CMD ["kubectl apply -f manifests"]`))
	s.slipway("build", "-t", "e2e/pinned", "--insecure-registry", address, dir)
	return "e2e/pinned", pinned
}
