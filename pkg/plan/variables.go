package plan

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"slipway/pkg/clusterfile"
)

// fixedVariables decide where a rootfs keeps data and how it is named: they cannot change on a joined host.
func fixedVariables() []string {
	return []string{"criData", "registryDomain", "registryPort", "BIN_DIR"}
}

// variables are what an image's templates and commands get on a host: the image's own, then the
// spec's, then the host's, then those given for that image.
func variables(image *Image, content Content, host clusterfile.Host) map[string]string {
	env := map[string]string{}
	for _, layer := range []map[string]string{content.Env, image.Env, host.Env, image.Image.Env} {
		maps.Copy(env, layer)
	}
	return env
}

// rootfsVariables are those of the rootfs, with what the runtime tells it.
func (p *planner) rootfsVariables(host clusterfile.Host, arch string) map[string]string {
	content := p.rootfs.Content[arch]
	env := variables(p.rootfs, content, host)
	for name, value := range map[string]string{"registryDomain": "sealos.hub", "registryPort": "5000", "registryUsername": "admin"} {
		env[name] = cmp.Or(env[name], value)
	}
	if content.Native() {
		env["registryPassword"] = cmp.Or(env["registryPassword"], p.State.Secrets.RegistryPassword)
	}
	// Hooks delete this folder, so it must be Slipway's own.
	env["registryData"] = p.layout.Registry()
	if dir := p.Spec.Site.DataDir; dir != "" && env["criData"] != "" && env["criData"] == content.Env["criData"] {
		env["criData"] = path.Join(dir, path.Base(env["criData"]))
	}
	if site := p.Spec.Site.PrivateRegistry; site != nil {
		env["SLIPWAY_REGISTRY_URL"] = "https://" + path.Join(site.Address, "v2", site.Namespace)
		env["registryUsername"], env["registryPassword"] = site.Username, site.Password
		if site.Insecure {
			env["SLIPWAY_REGISTRY_INSECURE"] = "true"
		}
	}
	env["SEALOS_SYS_KUBE_VERSION"] = content.KubeVersion()
	env["SEALOS_SYS_SEALOS_VERSION"] = "v5.1.1"
	env["SEALOS_SYS_RUN_MODE"] = clusterfile.RoleNode + "," + arch
	if host.IsMaster() {
		env["SEALOS_SYS_RUN_MODE"] = clusterfile.RoleMaster + "," + arch
	}
	if p.config != nil {
		env["SLIPWAY_API_PORT"] = strconv.Itoa(p.config.APIPort())
		env["SLIPWAY_POD_SUBNETS"] = strings.Join(texts(p.config.PodSubnets()), ",")
		env["SLIPWAY_SERVICE_SUBNETS"] = strings.Join(texts(p.config.ServiceSubnets()), ",")
	}
	return env
}

// patchVariables lays a patch's own variables over the rootfs's, which its templates may read too.
func patchVariables(image *Image, m *member) map[string]string {
	env := maps.Clone(m.env)
	maps.Copy(env, variables(image, image.Content[m.now.Arch], m.spec))
	env["registryData"] = m.env["registryData"]
	return env
}

func pick(env map[string]string, names []string) map[string]string {
	picked := map[string]string{}
	for _, name := range names {
		if value, ok := env[name]; ok {
			picked[name] = value
		}
	}
	return picked
}

// environ is env for a process, with the site's HTTP proxy beneath it.
func (p *planner) environ(env map[string]string) []string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return append(p.proxyEnviron(), pairs...)
}

func texts[T interface{ String() string }](items []T) []string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = item.String()
	}
	return all
}
