package clusterfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway/pkg/kubeadm"
	"slipway/pkg/ssh"
	"slipway/pkg/strictyaml"
)

// Validate reports, as strictyaml.Problems, every mistake that can be seen without an image or a host.
func (c *Cluster) Validate() error {
	return validate(c, places{hosts: make([]hostPlace, len(c.Hosts)), images: make([]place, len(c.Images))}, true).Err()
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)

// CheckName refuses a cluster's name that could not be a folder's.
func CheckName(name string) error {
	if name == "" {
		return errors.New("the cluster has no name: give it one, such as default")
	}
	if !plainName.MatchString(name) {
		return fmt.Errorf("%.80q cannot name a cluster: use up to 63 letters, digits, dashes, dots and underscores, starting with a letter or digit", name)
	}
	return nil
}

type validator struct {
	report
	cluster *Cluster
	places  places
	// complete is false when parts of the file were refused, so that what is missing may be among them.
	complete bool
}

func validate(c *Cluster, written places, complete bool) strictyaml.Problems {
	v := &validator{cluster: c, places: written, complete: complete}
	spec := place{written.cluster, "spec"}
	if complete || c.Name != "" {
		v.check(place{written.cluster, "metadata.name"}, CheckName(c.Name))
	}
	for i, image := range c.Images {
		if _, err := reference.ParseAnyReference(strings.TrimPrefix(image.Ref, "docker://")); err != nil && !isArchive(image.Ref) && (complete || image.Ref != "") {
			v.refuse(written.images[i], "%.100q is not an image: write [registry/]repository[:tag], in lower case, or the path of a .tar file", image.Ref)
		}
		v.variables(image.Env, written.images[i])
	}
	for _, config := range c.Configs {
		v.check(place{}, config.Validate())
	}
	v.variables(c.Env, spec)
	v.login(c.SSH, spec.below(".ssh"))
	v.selector(c.NodeAddress, spec.below(".nodeAddress"))
	v.site(c.Site, spec.below(".site"))
	v.hosts()
	v.ranges("pod", kubeadm.PodSubnetKey)
	v.ranges("service", kubeadm.ServiceSubnetKey)
	return v.problems
}

func isArchive(ref string) bool {
	return slices.ContainsFunc([]string{".tar", ".gz", ".tgz", ".zst"}, func(suffix string) bool { return strings.HasSuffix(ref, suffix) })
}

func (v *validator) variables(env map[string]string, at place) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		v.check(at.below(".env"), checkVariable(name, env[name]))
	}
}

var userName = regexp.MustCompile(`^[\w.$][\w.$@\\-]*$`)

func (v *validator) login(login ssh.Login, at place) {
	if login.User != "" && !userName.MatchString(login.User) {
		v.refuse(at.below(".user"), "%.60q is not a user's name: remove spaces and punctuation", login.User)
	}
	if len(slices.DeleteFunc([]string{login.Passwd, login.PasswdFile, login.PasswdEnv}, func(way string) bool { return way == "" })) > 1 {
		v.refuse(at, "the password is given in two ways: keep one of passwd, passwdFile and passwdEnv")
	}
	if strings.Contains(login.Pk, "PRIVATE KEY") {
		v.refuse(at.below(".pk"), "this is a key, and a file's path belongs here: give the key as pkData")
	}
	for _, hop := range fields(login.Jump) {
		hop = strings.TrimPrefix(hop, "ssh://")
		_, _, err := kubeadm.SplitAddress(hop[strings.LastIndex(hop, "@")+1:])
		v.check(at.below(".jump"), err)
	}
}

func (v *validator) selector(selector string, at place) {
	_, err := parseSelector(selector)
	v.check(at, err)
}

func (v *validator) hosts() {
	c := v.cluster
	list := place{v.places.cluster, "spec.hosts"}
	if len(c.Hosts) > MaxHosts {
		v.check(list, errTooManyHosts)
		return
	}
	machines, names, addresses := map[endpoint]Host{}, map[string]Host{}, map[netip.Addr]Host{}
	for i, host := range c.Hosts {
		at := v.places.hosts[i]
		if i == 0 || at.group.document == nil || at.group != v.places.hosts[i-1].group {
			v.group(host, at.group)
		}
		if parsed, _, err := kubeadm.SplitAddress(host.Address); err != nil || parsed != host.Address {
			v.refuse(at.address, "%.80q is neither an IP address nor a host name, in its usual spelling and with no port", host.Address)
		} else if ip, _ := netip.ParseAddr(parsed); ip.IsUnspecified() || ip.IsMulticast() {
			v.refuse(at.address, "%s is no machine's address: give the one that ssh reaches", ip)
		}
		if other, twice := claim(machines, c.endpoint(host), host); twice && other.IsMaster() != host.IsMaster() {
			v.refuse(at.address, bothRoles, host.Address)
		} else if twice {
			v.refuse(at.address, "%s is listed twice: keep one entry", host.Address)
		}
		if other, twice := claim(names, host.NodeName, host); twice && host.NodeName != "" {
			v.refuse(at.group.below(".nodeName"), "%s and %s would both be named %s: give each a group and a name of its own", other.Address, host.Address, host.NodeName)
		}
		for _, address := range exactAddresses(cmp.Or(host.NodeAddress, c.NodeAddress)) {
			if other, twice := claim(addresses, address, host); twice {
				v.refuse(at.group.below(".nodeAddress"), "%s and %s would both have the node address %s: give a subnet or an interface", other.Address, host.Address, address)
			}
		}
	}
	switch {
	case !v.complete:
	case len(c.Hosts) == 0 && v.places.hostsListed:
		v.refuse(list, "this list names no host: fill it in, or remove the key to install on this machine")
	case len(c.Hosts) > 0 && !slices.ContainsFunc(c.Hosts, Host.IsMaster):
		v.refuse(list, "no host has the role `master`: give it to one host, or to three")
	}
}

const bothRoles = "%s is listed as both master and node: keep one role (a master runs workloads too if the InitConfiguration says `taints: []`)"

// claim notes that a host has something that only one may have, and returns any host that had it before.
func claim[K comparable](holders map[K]Host, key K, host Host) (Host, bool) {
	other, taken := holders[key]
	holders[key] = host
	return other, taken
}

// group checks the settings that the hosts of a group share.
func (v *validator) group(host Host, at place) {
	if at.document == nil {
		at.key = "host " + host.Address
	}
	switch {
	case host.IsMaster() && host.HasRole(RoleNode):
		v.refuse(at.below(".roles"), bothRoles, host.Address)
	case !host.joins() && (v.complete || len(host.Roles) > 0):
		v.refuse(at.below(".roles"), "%s would not be in the cluster: give it the role `master`, or `node` for a worker", host.Address)
	}
	if host.NodeName != "" && len(validation.IsDNS1123Subdomain(host.NodeName)) > 0 {
		v.refuse(at.below(".nodeName"), "%.80q cannot name a node: use lower-case letters, digits, dashes and dots", host.NodeName)
	}
	v.variables(host.Env, at)
	v.login(host.SSH, at.below(".ssh"))
	v.selector(host.NodeAddress, at.below(".nodeAddress"))
	for _, key := range slices.Sorted(maps.Keys(host.Labels)) {
		v.check(at.below(".labels.%.80s", key), kubeadm.CheckLabel(key, host.Labels[key]))
	}
	for i, taint := range host.Taints {
		v.check(at.below(".taints[%d]", i), taint.Validate())
	}
}

// ranges checks the ranges that the spec itself names. Those that come from an image are checked on the hosts.
func (v *validator) ranges(what, key string) {
	for _, subnet := range v.cluster.Kubeadm.Subnets(key) {
		for _, host := range v.cluster.Hosts {
			address, _ := netip.ParseAddr(host.Address)
			addresses := append(exactAddresses(host.NodeAddress), address)
			if i := slices.IndexFunc(addresses, subnet.Contains); i >= 0 {
				v.refuse(place{v.places.networking, key}, "the %s range %s holds the hosts' addresses, such as %s: choose a range that the site does not use", what, subnet, addresses[i])
				break
			}
		}
	}
}
