package kubeadm

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/pkg/strictyaml"
)

// These types only describe keys: every one of kubeadm's v1beta2, v1beta3 and v1beta4, and
// those of its internal types, which sealos v4 printed. Values are kept in Objects.

type initKeys struct {
	BootstrapTokens []struct {
		Token       string          `json:"token"`
		Description string          `json:"description"`
		TTL         metav1.Duration `json:"ttl"`
		Expires     string          `json:"expires"`
		Usages      []string        `json:"usages"`
		Groups      []string        `json:"groups"`
	} `json:"bootstrapTokens"`
	LocalAPIEndpoint endpointKeys `json:"localAPIEndpoint"`
	CertificateKey   string       `json:"certificateKey"`
	nodeKeys
}

type joinKeys struct {
	CACertPath string `json:"caCertPath"`
	Discovery  struct {
		BootstrapToken struct {
			Token                    string   `json:"token"`
			APIServerEndpoint        string   `json:"apiServerEndpoint"`
			CACertHashes             []string `json:"caCertHashes"`
			UnsafeSkipCAVerification bool     `json:"unsafeSkipCAVerification"`
		} `json:"bootstrapToken"`
		File struct {
			KubeConfigPath string `json:"kubeConfigPath"`
		} `json:"file"`
		TLSBootstrapToken string          `json:"tlsBootstrapToken"`
		Timeout           metav1.Duration `json:"timeout"`
	} `json:"discovery"`
	ControlPlane struct {
		LocalAPIEndpoint endpointKeys `json:"localAPIEndpoint"`
		CertificateKey   string       `json:"certificateKey"`
	} `json:"controlPlane"`
	nodeKeys
}

type endpointKeys struct {
	AdvertiseAddress string `json:"advertiseAddress"`
	BindPort         uint16 `json:"bindPort"`
}

type nodeKeys struct {
	DryRun           bool `json:"dryRun"`
	NodeRegistration struct {
		Name                  string    `json:"name"`
		CRISocket             string    `json:"criSocket"`
		Taints                []Taint   `json:"taints"`
		KubeletExtraArgs      arguments `json:"kubeletExtraArgs"`
		IgnorePreflightErrors []string  `json:"ignorePreflightErrors"`
		ImagePullPolicy       string    `json:"imagePullPolicy"`
		ImagePullSerial       bool      `json:"imagePullSerial"`
	} `json:"nodeRegistration"`
	SkipPhases []string `json:"skipPhases"`
	Patches    struct {
		Directory string `json:"directory"`
	} `json:"patches"`
	Timeouts struct {
		ControlPlaneComponentHealthCheck metav1.Duration `json:"controlPlaneComponentHealthCheck"`
		KubeletHealthCheck               metav1.Duration `json:"kubeletHealthCheck"`
		KubernetesAPICall                metav1.Duration `json:"kubernetesAPICall"`
		EtcdAPICall                      metav1.Duration `json:"etcdAPICall"`
		TLSBootstrap                     metav1.Duration `json:"tlsBootstrap"`
		Discovery                        metav1.Duration `json:"discovery"`
		UpgradeManifests                 metav1.Duration `json:"upgradeManifests"`
	} `json:"timeouts"`
}

type clusterKeys struct {
	Etcd struct {
		Local struct {
			imageKeys
			processKeys
			DataDir        string   `json:"dataDir"`
			ServerCertSANs []string `json:"serverCertSANs"`
			PeerCertSANs   []string `json:"peerCertSANs"`
		} `json:"local"`
		External struct {
			ExternalEtcd
			HTTPEndpoints []string `json:"httpEndpoints"`
		} `json:"external"`
	} `json:"etcd"`
	Networking struct {
		ServiceSubnet string `json:"serviceSubnet"`
		PodSubnet     string `json:"podSubnet"`
		DNSDomain     string `json:"dnsDomain"`
	} `json:"networking"`
	KubernetesVersion    string `json:"kubernetesVersion"`
	ControlPlaneEndpoint string `json:"controlPlaneEndpoint"`
	APIServer            struct {
		componentKeys
		CertSANs               []string        `json:"certSANs"`
		TimeoutForControlPlane metav1.Duration `json:"timeoutForControlPlane"`
	} `json:"apiServer"`
	ControllerManager componentKeys `json:"controllerManager"`
	Scheduler         componentKeys `json:"scheduler"`
	DNS               struct {
		imageKeys
		Disabled bool               `json:"disabled"`
		Type     strictyaml.Ignored `json:"type"`
	} `json:"dns"`
	Proxy struct {
		Disabled bool `json:"disabled"`
	} `json:"proxy"`
	CertificatesDir             string          `json:"certificatesDir"`
	ImageRepository             string          `json:"imageRepository"`
	FeatureGates                map[string]bool `json:"featureGates"`
	ClusterName                 string          `json:"clusterName"`
	EncryptionAlgorithm         string          `json:"encryptionAlgorithm"`
	CertificateValidityPeriod   metav1.Duration `json:"certificateValidityPeriod"`
	CACertificateValidityPeriod metav1.Duration `json:"caCertificateValidityPeriod"`

	UseHyperKubeImage   strictyaml.Ignored `json:"useHyperKubeImage"`
	ComponentConfigs    strictyaml.Ignored `json:"componentConfigs"`
	CIImageRepository   strictyaml.Ignored `json:"ciImageRepository"`
	CIKubernetesVersion strictyaml.Ignored `json:"ciKubernetesVersion"`
}

type imageKeys struct {
	ImageRepository string `json:"imageRepository"`
	ImageTag        string `json:"imageTag"`
}

type processKeys struct {
	ExtraArgs arguments `json:"extraArgs"`
	ExtraEnvs []struct {
		Name      string `json:"name"`
		Value     string `json:"value"`
		ValueFrom Object `json:"valueFrom"`
	} `json:"extraEnvs"`
}

type componentKeys struct {
	processKeys
	ExtraVolumes []struct {
		Name      string `json:"name"`
		HostPath  string `json:"hostPath"`
		MountPath string `json:"mountPath"`
		ReadOnly  bool   `json:"readOnly"`
		PathType  string `json:"pathType"`
	} `json:"extraVolumes"`
}

// arguments are a list of name and value since v1beta4, and a map before. Either is read in any version.
type arguments []struct {
	Name  string  `json:"name"`
	Value *string `json:"value"`
}

func (arguments) Shape() *strictyaml.Shape {
	return &strictyaml.Shape{
		Kind: strictyaml.List,
		Elem: strictyaml.StructShape(reflect.TypeFor[arguments]().Elem()),
		Or:   strictyaml.ShapeOf[map[string]string](),
		Convert: func(value any) (any, error) {
			object, _ := value.(Object)
			return argumentList(object), nil
		},
	}
}

func argumentList(byName Object) []any {
	list := []any{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		list = append(list, Object{"name": name, "value": byName[name]})
	}
	return list
}
