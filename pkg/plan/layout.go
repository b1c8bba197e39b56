package plan

import (
	"cmp"
	"encoding/json"
	"path"
	"regexp"
	"strings"

	"slipway/pkg/clusterfile"
	"slipway/pkg/node"
	"slipway/pkg/tree"
)

// Files that every cluster keeps at the same place on its hosts.
const (
	StatePath = node.Dir + "/cluster/state.json"
	UndoPath  = node.Dir + "/cluster/undo.json"

	KubernetesDir = "/etc/kubernetes"
	PKIDir        = KubernetesDir + "/pki"
	AdminConf     = KubernetesDir + "/admin.conf"
	KubeletConf   = KubernetesDir + "/kubelet.conf"
	KubeletPKIDir = "/var/lib/kubelet/pki"

	// MetadataFile describes an image inside the copy of it that masters keep.
	MetadataFile = ".slipway-image.json"

	// HelperPath is the copy of the helper that units run.
	HelperPath = "/usr/local/bin/slipway-node"
	unitDir    = "/etc/systemd/system"
)

// Layout is the folder that holds one cluster's files on each host. Published images count on its default.
type Layout string

// LayoutOf is the layout of a spec.
func LayoutOf(spec *clusterfile.Cluster) Layout {
	return Layout(path.Join(cmp.Or(spec.Site.DataDir, "/var/lib/sealos"), "data", spec.Name))
}

// Rootfs holds the rootfs and the patches, rendered for that host.
func (l Layout) Rootfs() string { return string(l) + "/rootfs" }

// Registry holds the container images of all cluster images, on masters.
func (l Layout) Registry() string { return l.Rootfs() + "/registry" }

// Image holds an image as it was built, on masters, so that an operator who lacks it can do without.
func (l Layout) Image(id string) string {
	return l.images() + "/" + strings.TrimPrefix(id, "sha256:")
}

func (l Layout) images() string { return string(l) + "/images" }

// Snapshots holds the etcd snapshot of the last checkpoint, on masters.
func (l Layout) Snapshots() string { return string(l) + "/snapshots" }

// MasterConfig is the file with which kubeadm made a master.
func (l Layout) MasterConfig() string { return l.etc("kubeadm-init.yaml") }

func (l Layout) etc(name string) string { return string(l) + "/etc/" + name }

func (l Layout) application(repository string) string {
	return string(l) + "/applications/" + slug(repository)
}

func (l Layout) workdir(repository string) string { return l.application(repository) + "/workdir" }

var unsafeInName = regexp.MustCompile(`[^a-z0-9.-]+`)

// slug is a readable file name that no other repository shares.
func slug(repository string) string {
	return unsafeInName.ReplaceAllString(path.Base(repository), "-") + "-" + string(tree.Sum([]byte(repository)))[:8]
}

func manifestPath(component string) string {
	return KubernetesDir + "/manifests/" + component + ".yaml"
}

// encode is JSON for values made only of strings, numbers, maps and slices, which cannot fail.
func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func digestOf[T any](value T) tree.Digest { return tree.Sum(encode(value)) }

// ControlPlane lists the static pods of a master, in the order in which they start.
func ControlPlane() []string {
	return []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
}

// LeafCertificates are the files of the certificates that kubeadm issues to a master.
func LeafCertificates() []string {
	files := []string{"apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-client", "etcd/server", "etcd/peer", "etcd/healthcheck-client"}
	for i, name := range files {
		files[i] = path.Join(PKIDir, name+".crt")
	}
	return files
}

// leafFiles are LeafCertificates with their keys.
func leafFiles() []string {
	var files []string
	for _, cert := range LeafCertificates() {
		files = append(files, cert, strings.TrimSuffix(cert, ".crt")+".key")
	}
	return files
}
