package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Names reach ssh's argv and a ProxyCommand's shell, so they hold nothing that either would act on.
var (
	hostName = regexp.MustCompile(`^\w[\w.+-]*$`)
	zoneName = regexp.MustCompile(`^[\w.-]*$`)
	userName = regexp.MustCompile(`^[\pL\w][\pL\w.@+\\-]*\$?$`)
)

// splitHost reads a name or address, with or without brackets and port. Port 0 is "not said".
func splitHost(text string) (string, uint16, error) {
	host, port := text, uint64(0)
	if name, digits, err := net.SplitHostPort(text); err == nil {
		host = name
		if port, err = strconv.ParseUint(digits, 10, 16); err != nil || port == 0 {
			return "", 0, fail(BadSettings, "the port in %q must be a number from 1 to 65535", text)
		}
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		host = text[1 : len(text)-1]
	}
	if ip, err := netip.ParseAddr(host); (err != nil || !zoneName.MatchString(ip.Zone())) && !hostName.MatchString(host) {
		return "", 0, fail(BadSettings, "%q is not a host: write a name, an address, name:port or [address]:port", text)
	}
	return host, uint16(port), nil
}

// targetQuery is what the operator said of a host; OpenSSH's configuration answers for the rest.
type targetQuery struct {
	alias        string
	port         uint16
	user         string
	fallbackUser string
}

// target is a host with every setting decided.
type target struct {
	alias, host, port, user string
	hostKeyAlias            string
	strictHostKey           bool
	knownHosts              []string
	identities              []string
	identitiesOnly          bool
	certificates            []string
	agent                   string
	jump, proxyCommand      string
	jumpFromLogin           bool
}

func (t target) address() string { return net.JoinHostPort(t.host, t.port) }

func (t target) String() string { return t.user + "@" + t.address() }

func (d *Dialer) resolve(ctx context.Context, host string, login Login) (target, error) {
	alias, port, err := splitHost(host)
	if err != nil {
		return target{}, err
	}
	to, err := d.lookUp(ctx, targetQuery{alias, cmp.Or(port, login.Port), login.User, "root"})
	if login.Jump != "" {
		to.jump, to.proxyCommand, to.jumpFromLogin = login.Jump, "", true
	}
	if to.jump == "none" {
		to.jump = ""
	}
	return to, err
}

func (d *Dialer) lookUp(ctx context.Context, query targetQuery) (target, error) {
	if query.user != "" && !userName.MatchString(query.user) {
		return target{}, fail(BadSettings, "%q is not a user's name", query.user)
	}
	return d.targets.get(query, func() (target, error) {
		if d.IgnoreConfig {
			return newTarget(query, nil), nil
		}
		options, err := askOpenSSH(ctx, query)
		if err != nil {
			return target{}, fail(BadSettings, "reading ~/.ssh/config: %w", err)
		}
		return newTarget(query, options), nil
	})
}

// options holds the values of each ssh_config keyword, by its name in lower case.
type options map[string][]string

func (o options) first(keyword string) string {
	if values := o[keyword]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// askOpenSSH has "ssh -G" evaluate the configuration, which connects to nothing. Only OpenSSH reads
// Match, Include and canonical names exactly as OpenSSH does.
func askOpenSSH(ctx context.Context, query targetQuery) (options, error) {
	config, known := expandHome("~/.ssh/config"), expandHome("~/.ssh/known_hosts")
	if _, err := exec.LookPath("ssh"); err != nil {
		if _, err := os.Stat(config); err == nil {
			return nil, errors.New("it takes the ssh command: install OpenSSH's client")
		}
		return options{"userknownhostsfile": {known}, "globalknownhostsfile": {"/etc/ssh/ssh_known_hosts"}}, nil
	}
	// The first value wins, so our defaults go after the real files.
	wrapper, err := os.CreateTemp("", "slipway-ssh-config")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(wrapper.Name()) }()
	_, err = fmt.Fprintf(wrapper, "Include %q\nInclude /etc/ssh/ssh_config\nHost *\nUser %q\nUserKnownHostsFile %q %q\n",
		config, query.fallbackUser, known, known+"2")
	if err := errors.Join(err, wrapper.Close()); err != nil {
		return nil, err
	}
	args := []string{"-G", "-T", "-F", wrapper.Name()}
	if query.user != "" {
		args = append(args, "-l", query.user)
	}
	if query.port != 0 {
		args = append(args, "-p", strconv.Itoa(int(query.port)))
	}
	var complaint tail
	cmd := exec.CommandContext(ctx, "ssh", append(args, query.alias)...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &complaint)
	}
	found := options{}
	for line := range strings.Lines(string(out)) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		found[keyword] = append(found[keyword], value)
	}
	return found, nil
}

func newTarget(query targetQuery, o options) target {
	t := target{
		alias:          query.alias,
		host:           cmp.Or(o.first("hostname"), query.alias),
		port:           cmp.Or(o.first("port"), strconv.Itoa(int(cmp.Or(query.port, 22)))),
		user:           cmp.Or(o.first("user"), query.user, query.fallbackUser),
		hostKeyAlias:   o.first("hostkeyalias"),
		strictHostKey:  o.first("stricthostkeychecking") == "true",
		identitiesOnly: o.first("identitiesonly") == "yes",
	}
	tokens := t.tokens()
	paths := func(names []string) (expanded []string) {
		for _, name := range names {
			expanded = append(expanded, expandHome(os.ExpandEnv(tokens.Replace(name))))
		}
		return expanded
	}
	t.jump = tokens.Replace(o.first("proxyjump"))
	t.proxyCommand = tokens.Replace(o.first("proxycommand"))
	t.knownHosts = paths(splitPaths(o.first("userknownhostsfile") + " " + o.first("globalknownhostsfile")))
	t.certificates = paths(o["certificatefile"])
	if t.identities = paths(o["identityfile"]); t.identities == nil {
		t.identities = paths([]string{"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"})
	}
	switch agent := o.first("identityagent"); agent {
	case "none":
	case "", "SSH_AUTH_SOCK":
		t.agent = os.Getenv("SSH_AUTH_SOCK")
	default:
		t.agent = paths([]string{agent})[0]
	}
	return t
}

// splitPaths undoes ssh's joining of paths with spaces, which a path may itself hold.
func splitPaths(list string) (paths []string) {
	for _, word := range strings.Fields(list) {
		if last := len(paths) - 1; last >= 0 && word != "none" && !filepath.IsAbs(word) && !strings.ContainsAny(word[:1], "~%$") {
			paths[last] += " " + word
		} else {
			paths = append(paths, word)
		}
	}
	return paths
}

func (t target) tokens() *strings.Replacer {
	machine, _ := os.Hostname()
	short, _, _ := strings.Cut(machine, ".")
	return strings.NewReplacer("%%", "%", "%h", t.host, "%p", t.port, "%r", t.user, "%n", t.alias,
		"%k", cmp.Or(t.hostKeyAlias, t.alias), "%d", expandHome("~"), "%u", localUser(),
		"%i", strconv.Itoa(os.Getuid()), "%l", machine, "%L", short)
}

func localUser() string {
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return "root"
}
