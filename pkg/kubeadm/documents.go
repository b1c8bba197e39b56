package kubeadm

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"slipway/pkg/strictyaml"
)

// Kind is the kind of a component's document.
type Kind string

// The kinds of Documents.
const (
	InitKind      Kind = "InitConfiguration"
	ClusterKind   Kind = "ClusterConfiguration"
	JoinKind      Kind = "JoinConfiguration"
	KubeletKind   Kind = "KubeletConfiguration"
	KubeProxyKind Kind = "KubeProxyConfiguration"
)

const (
	v1beta2 = "kubeadm.k8s.io/v1beta2"
	v1beta3 = "kubeadm.k8s.io/v1beta3"
	v1beta4 = "kubeadm.k8s.io/v1beta4"
)

// Kinds lists the kinds in the order in which they are written.
func Kinds() []Kind { return []Kind{InitKind, ClusterKind, JoinKind, KubeletKind, KubeProxyKind} }

func (d *Documents) of(kind Kind) *Object {
	return map[Kind]*Object{
		InitKind: &d.Init, ClusterKind: &d.Cluster, JoinKind: &d.Join, KubeletKind: &d.Kubelet, KubeProxyKind: &d.KubeProxy,
	}[kind]
}

// apiVersions are those that are read, the newest last.
func (k Kind) apiVersions() []string {
	switch k {
	case KubeletKind:
		return []string{"kubelet.config.k8s.io/v1beta1"}
	case KubeProxyKind:
		return []string{"kubeproxy.config.k8s.io/v1alpha1"}
	default:
		return []string{v1beta2, v1beta3, v1beta4}
	}
}

// Shape describes the keys of the kind, in every version of Kubernetes.
func (k Kind) Shape() *strictyaml.Shape {
	var shape *strictyaml.Shape
	switch k {
	case InitKind:
		shape = strictyaml.ShapeOf[initKeys]()
	case ClusterKind:
		shape = strictyaml.ShapeOf[clusterKeys]()
	case JoinKind:
		shape = strictyaml.ShapeOf[joinKeys]()
	case KubeletKind:
		shape = strictyaml.ShapeOf[kubeletv1beta1.KubeletConfiguration]()
		shape.Fields["logging"].Fields["sanitization"] = strictyaml.ShapeOf[bool]() // until 1.23
	default:
		shape = strictyaml.ShapeOf[proxyv1alpha1.KubeProxyConfiguration]()
		shape.Fields["udpIdleTimeout"] = strictyaml.ShapeOf[string]() // until 1.25
	}
	shape.Fields["kind"] = strictyaml.ShapeOf[string]()
	shape.Fields["metadata"] = strictyaml.ShapeOf[strictyaml.Ignored]()
	shape.Fields["apiVersion"] = &strictyaml.Shape{Kind: strictyaml.Text, Check: func(version string) error {
		if !slices.Contains(k.apiVersions(), version) {
			return fmt.Errorf("%.60q is not a version of %s: use %s", version, k, strings.Join(k.apiVersions(), " or "))
		}
		return nil
	}}
	return shape
}

// Read takes in a document of the given kind, and returns its mistakes.
func (d *Documents) Read(kind Kind, document *strictyaml.Document) strictyaml.Problems {
	if *d.of(kind) != nil {
		return document.Locate(strictyaml.Problemf("", "this is the second %s: join the two documents into one", kind))
	}
	var object Object
	problems := document.Decode(kind.Shape(), &object)
	delete(object, "kind")
	delete(object, "apiVersion")
	if len(object) > 0 {
		*d.of(kind) = object
	}
	return append(problems, document.Locate(check(kind, object)...)...)
}

// ParseDocuments reads the documents of an image's etc/kubeadm.yml.
func ParseDocuments(data []byte) (Documents, error) { return parse("etc/kubeadm.yml", data, false) }

// FromCluster reads what a live cluster keeps in kube-system: the key ClusterConfiguration of the
// ConfigMap kubeadm-config, kubelet of kubelet-config, and config.conf of kube-proxy. The last is
// empty for a cluster without kube-proxy.
func FromCluster(clusterConfiguration, kubelet, kubeProxy string) (Documents, error) {
	text := strings.Join([]string{clusterConfiguration, kubelet, kubeProxy}, "\n---\n")
	documents, err := parse("the cluster's configuration", []byte(text), true)
	if err != nil {
		return Documents{}, err
	}
	if strings.TrimSpace(kubeProxy) == "" {
		documents.Init = Object{"skipPhases": listOf(phaseKubeProxy)}
	}
	// These follow from the image, and would pin the cluster to today's.
	take(documents.Cluster, "kubernetesVersion")
	if repository := documents.Cluster["imageRepository"]; repository == "k8s.gcr.io" || repository == "registry.k8s.io" {
		take(documents.Cluster, "imageRepository")
	}
	return documents, nil
}

func parse(name string, data []byte, lenient bool) (Documents, error) {
	source, err := strictyaml.ReadSource(name, bytes.NewReader(data))
	if err != nil {
		return Documents{}, err
	}
	parsed, err := strictyaml.Parse(source)
	if err != nil {
		return Documents{}, err
	}
	var documents Documents
	var problems strictyaml.Problems
	for _, document := range parsed {
		document.Lenient = lenient
		if kind := Kind(document.Header("kind")); documents.of(kind) != nil {
			problems = append(problems, documents.Read(kind, document)...)
		} else {
			problems = append(problems, document.Locate(strictyaml.Problemf("kind", "%.60q does not belong here: use one of %v", kind, Kinds()))...)
		}
	}
	return documents, problems.Err()
}

// Marshal writes the documents that are not empty, each after a line of three dashes.
func (d Documents) Marshal() ([]byte, error) { return d.marshal(v1beta4) }

func (d Documents) marshal(kubeadmVersion string) ([]byte, error) {
	var file []byte
	for _, kind := range Kinds() {
		if len(*d.of(kind)) == 0 {
			continue
		}
		version := kind.apiVersions()[0]
		if slices.Contains(kind.apiVersions(), kubeadmVersion) {
			version = kubeadmVersion
		}
		text, err := strictyaml.Marshal(merge(*d.of(kind), Object{"apiVersion": version, "kind": string(kind)}))
		if err != nil {
			return nil, err
		}
		file = slices.Concat(file, []byte("---\n"), text)
	}
	return file, nil
}

// ReplaceSecrets returns a copy in which tokens and keys are what replace makes of them.
func (d Documents) ReplaceSecrets(replace func(string) string) Documents {
	replaceIn := func(object Object, paths ...string) {
		for _, path := range paths {
			if secret := get[string](object, path); secret != "" {
				set(object, path, replace(secret))
			}
		}
	}
	if d.Init != nil {
		d.Init = merge(d.Init)
		replaceIn(d.Init, "certificateKey")
		for _, token := range objects(d.Init, "bootstrapTokens") {
			replaceIn(token, "token")
		}
	}
	if d.Join != nil {
		d.Join = merge(d.Join)
		replaceIn(d.Join, "controlPlane.certificateKey", "discovery.tlsBootstrapToken", "discovery.bootstrapToken.token")
	}
	return d
}

// TakeNodeName removes and returns the InitConfiguration's node name, which is the first master's.
func (d *Documents) TakeNodeName() string {
	name, _ := take(d.Init, "nodeRegistration.name").(string)
	if len(d.Init) == 0 {
		d.Init = nil
	}
	return name
}

// Over returns the documents, with those of base for the kinds that they lack.
func (d Documents) Over(base Documents) Documents {
	for _, kind := range Kinds() {
		if *d.of(kind) == nil {
			*d.of(kind) = *base.of(kind)
		}
	}
	return d
}
