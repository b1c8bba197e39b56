package kubeadm

import (
	"fmt"

	"slipway/pkg/strictyaml"
)

const signingDuration = "cluster-signing-duration"

// apiVersion is the version of kubeadm's documents that this Kubernetes reads.
func (c *Config) apiVersion() string {
	switch {
	case c.since(31):
		return v1beta4
	case c.since(22):
		return v1beta3
	default:
		return v1beta2
	}
}

// checkVersion refuses settings that this version of kubeadm cannot be given.
func (c *Config) checkVersion(document Object) strictyaml.Problems {
	var problems strictyaml.Problems
	for _, setting := range []struct {
		key   string
		minor uint
	}{
		{"patches", 22}, {"apiServer.extraEnvs", 31}, {"controllerManager.extraEnvs", 31}, {"scheduler.extraEnvs", 31},
		{"etcd.local.extraEnvs", 31}, {"etcd.external.httpEndpoints", 35},
	} {
		if has(document, setting.key) && !c.since(setting.minor) {
			problems.Addf(setting.key, "kubeadm knows this only from v1.%d on, and the image has %s: remove it", setting.minor, c.Version())
		}
	}
	if c.since(31) {
		return problems
	}
	if algorithm := get[string](document, "encryptionAlgorithm"); algorithm != "" && algorithm != "RSA-2048" {
		problems.Addf("encryptionAlgorithm", "before v1.31 kubeadm has only RSA-2048, and the image has %s: remove it", c.Version())
	}
	for _, key := range argumentKeys() {
		flags := get[[]any](document, key)
		for i := 1; i < len(flags); i++ {
			if nameOf(flags[i]) == nameOf(flags[i-1]) {
				problems.Addf(key, "before v1.31 kubeadm takes each flag once, and the image has %s: keep one %s", c.Version(), nameOf(flags[i]))
			}
		}
	}
	return problems
}

// write marshals documents, which it may change, in the form that this version reads.
func (c *Config) write(d Documents) ([]byte, error) {
	if c.since(31) {
		c.useNewKeys(d)
	} else {
		c.useOldKeys(d)
	}
	return d.marshal(c.apiVersion())
}

func (c *Config) useNewKeys(d Documents) {
	if d.Cluster == nil {
		return
	}
	// From 1.35 on the kubelet would refuse hosts with cgroup v1.
	setDefault(d.Kubelet, "failCgroupV1", false)
	for phase, key := range addonSwitches() {
		if c.Skips(phase) {
			set(d.Cluster, key, true)
		}
	}
}

func (c *Config) useOldKeys(d Documents) {
	setDefault(d.Cluster, "apiServer.timeoutForControlPlane", get[any](d.Init, "timeouts.controlPlaneComponentHealthCheck"))
	setDefault(d.Join, "discovery.timeout", get[any](d.Join, "timeouts.discovery"))
	unknown := []string{"timeouts", "nodeRegistration.imagePullSerial", "encryptionAlgorithm", "certificateValidityPeriod", "caCertificateValidityPeriod"}
	if !c.since(22) {
		unknown = append(unknown, "skipPhases", "nodeRegistration.imagePullPolicy")
	}
	for _, document := range []Object{d.Init, d.Cluster, d.Join} {
		for _, key := range unknown {
			take(document, key)
		}
		for _, key := range argumentKeys() {
			byName := Object{}
			for _, entry := range objects(document, key) {
				byName[nameOf(entry)] = get[string](entry, "value")
			}
			if duration, found := byName[signingDuration]; found && !c.since(19) {
				delete(byName, signingDuration)
				byName["experimental-"+signingDuration] = duration
			}
			if has(document, key) {
				set(document, key, byName)
			}
		}
	}
}

// CheckSkew refuses a change of version that Kubernetes does not support.
func CheckSkew(from, to string) error {
	current, err := parseVersion(from)
	if err != nil {
		return err
	}
	wanted, err := parseVersion(to)
	switch {
	case err != nil:
		return err
	case wanted.LessThan(current):
		return fmt.Errorf("the cluster runs Kubernetes %s, and cannot go back to %s: name an image of %s or later", from, to, from)
	case wanted.Minor() > current.Minor()+1:
		return fmt.Errorf("the cluster runs Kubernetes %s, and cannot skip a minor version on the way to %s: upgrade to v1.%d first", from, to, current.Minor()+1)
	}
	return nil
}
