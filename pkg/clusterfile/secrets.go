package clusterfile

import (
	"maps"
	"regexp"
	"slices"

	"slipway/pkg/render"
)

const (
	mask        = "********"
	secretWords = `(?:passw(?:or)?d|passphrase|secret|token|(?:api|access|secret|private)[_-]?key)`
	// minGuessed keeps a value such as "true", which only its name marks as secret, from being struck out of every log.
	minGuessed = 6
)

var (
	secretName = regexp.MustCompile(`(?i)` + secretWords + `$|(^|_)(pass|pwd)$`)
	// secretInText matches the password of a URL, and the rest of a line that sets a password. Group 1 or 2 is the secret.
	secretInText = regexp.MustCompile(`(?i)://[^\s/:@]*:([^\s/]+)@|` + secretWords + `"?[ \t]*[:=][ \t]*([^\s|>].*)`)
)

// Secrets lists the texts that must reach no log: passwords, keys and tokens, and the values of
// variables whose names say that they are such. Longer ones come first.
func (c *Cluster) Secrets() []string {
	found := map[string]bool{}
	collect := func(minLength int) func(string) string {
		return func(secret string) string {
			if len(secret) >= minLength {
				found[secret] = true
			}
			return secret
		}
	}
	c.replaceSecrets(collect(1), collect(minGuessed))
	secrets := slices.Sorted(maps.Keys(found))
	slices.SortStableFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}

// Masked returns a copy with asterisks in place of every secret.
func (c *Cluster) Masked() *Cluster {
	hide := func(string) string { return mask }
	return c.replaceSecrets(hide, hide)
}

// WithoutLogins returns a copy without the secrets of SSH, which are not stored on hosts.
func (c *Cluster) WithoutLogins() *Cluster {
	stripped := *c
	stripped.SSH, stripped.Hosts = c.SSH.WithoutSecrets(), slices.Clone(c.Hosts)
	for i, host := range c.Hosts {
		stripped.Hosts[i].SSH = host.SSH.WithoutSecrets()
	}
	return &stripped
}

// replacer changes the texts that are secret by their key, and those that only look so.
type replacer struct{ known, guessed func(string) string }

func (c *Cluster) replaceSecrets(known, guessed func(string) string) *Cluster {
	r, copied := replacer{known, guessed}, *c
	r.whole(&copied.SSH.Passwd, &copied.SSH.SudoPasswd, &copied.SSH.PkData, &copied.SSH.PkPasswd)
	copied.Env, copied.Command, copied.Kubeadm = r.variables(c.Env), r.lines(c.Command), c.Kubeadm.ReplaceSecrets(known)
	copied.Hosts = changed(c.Hosts, func(h *Host) {
		r.whole(&h.SSH.Passwd, &h.SSH.SudoPasswd, &h.SSH.PkData, &h.SSH.PkPasswd)
		h.Env = r.variables(h.Env)
	})
	copied.Images = changed(c.Images, func(i *Image) { i.Env, i.Command = r.variables(i.Env), r.lines(i.Command) })
	copied.Configs = changed(c.Configs, func(config *render.Config) { config.Data = r.within(config.Data) })
	site := &copied.Site
	inURL := replacer{known, known}
	site.Proxy.HTTP, site.Proxy.HTTPS = inURL.within(site.Proxy.HTTP), inURL.within(site.Proxy.HTTPS)
	site.Registries = changed(site.Registries, func(registry *Registry) {
		r.whole(&registry.Password)
		registry.Mirrors = inURL.lines(registry.Mirrors)
	})
	if site.PrivateRegistry != nil {
		site.PrivateRegistry = new(*site.PrivateRegistry)
		r.whole(&site.PrivateRegistry.Password)
	}
	if site.ExternalEtcd != nil {
		site.ExternalEtcd = new(*site.ExternalEtcd)
		r.whole(&site.ExternalEtcd.Key)
	}
	return &copied
}

func changed[T any](list []T, change func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		change(&list[i])
	}
	return list
}

func (r replacer) whole(secrets ...*string) {
	for _, secret := range secrets {
		if *secret != "" {
			*secret = r.known(*secret)
		}
	}
}

func (r replacer) within(text string) string {
	var replaced []byte
	done := 0
	for _, at := range secretInText.FindAllStringSubmatchIndex(text, -1) {
		start, end := max(at[2], at[4]), max(at[3], at[5])
		replaced, done = append(append(replaced, text[done:start]...), r.guessed(text[start:end])...), end
	}
	return string(replaced) + text[done:]
}

func (r replacer) lines(lines []string) []string {
	return changed(lines, func(line *string) { *line = r.within(*line) })
}

func (r replacer) variables(env map[string]string) map[string]string {
	env = maps.Clone(env)
	for name, value := range env {
		if value != "" && secretName.MatchString(name) {
			env[name] = r.guessed(value)
		} else {
			env[name] = r.within(value)
		}
	}
	return env
}
