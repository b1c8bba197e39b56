package ssh

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

const (
	byKey      = "publickey"
	byPassword = "password"
	byDialogue = "keyboard-interactive"
)

// offer is one try at logging in.
type offer struct {
	name, method  string
	auth          ssh.AuthMethod
	typed         bool
	used, refused bool
}

// authenticator makes offers one at a time and remembers the refused ones, so that when sshd's
// MaxAuthTries ends a connection the next one goes on from there.
type authenticator struct {
	dialer  *Dialer
	to      target
	ring    *keyring
	offers  []*offer
	pending *offer
	// failures is how many offers this connection had seen refused when pending was made.
	failures int
	// sent is the password in the pending offer, and accepted the one that the server took.
	sent, accepted   string
	refusedPasswords []string
}

func (d *Dialer) newAuthenticator(ctx context.Context, to target, login Login) (*authenticator, error) {
	given, err := login.password()
	if err != nil {
		return nil, fail(BadSettings, "%w", err)
	}
	a := &authenticator{dialer: d, to: to, ring: d.newKeyring(ctx, to, login)}
	a.offerKeys(a.ring.named(login))
	if known := cmp.Or(d.account(to.String()).recall().password, given); known != "" {
		a.offerPassword(1, false, func() (string, error) { return known, nil })
	}
	a.offerKeys(a.ring.ambient(to))
	if d.Prompt != nil {
		a.offerPassword(maxGuesses, true, func() (string, error) {
			return d.askPassword(to.user, fmt.Sprintf("Password for %s@%s: ", to.user, to.alias), a.refusedPasswords)
		})
	}
	return a, nil
}

func (a *authenticator) close() { a.ring.close() }

func (a *authenticator) offerKeys(keys []identity) {
	for _, key := range keys {
		a.offers = append(a.offers, &offer{name: key.name, method: byKey, auth: ssh.PublicKeys(key.signer)})
	}
}

// offerPassword keeps OpenSSH's order of methods: PAM can fail a dialogue that follows a wrong password.
func (a *authenticator) offerPassword(times int, typed bool, source func() (string, error)) {
	password := func() (_ string, err error) {
		a.sent, err = source()
		return a.sent, err
	}
	dialogue := func(_, instruction string, questions []string, _ []bool) ([]string, error) {
		answers := make([]string, len(questions))
		for i, question := range questions {
			var err error
			if lower := strings.ToLower(question); strings.Contains(lower, "password") && !strings.Contains(lower, "one-time") {
				answers[i], err = password()
			} else {
				answers[i], err = a.dialer.ask(fmt.Sprintf("(%s) %s ", a.to.alias, printable(instruction+" "+question)))
			}
			if err != nil {
				a.ring.note(fmt.Sprintf("the question %q", question), err)
				return nil, err
			}
		}
		return answers, nil
	}
	for range times {
		a.offers = append(a.offers, &offer{name: "a password", method: byDialogue, typed: typed, auth: ssh.KeyboardInteractive(dialogue)})
	}
	for range times {
		a.offers = append(a.offers, &offer{name: "a password", method: byPassword, typed: typed, auth: ssh.PasswordCallback(password)})
	}
}

// restart begins a new connection.
func (a *authenticator) restart() {
	a.pending = nil
	for _, o := range a.offers {
		o.used = o.refused
	}
}

// settle records the server's verdict on the pending offer.
func (a *authenticator) settle(refused bool) {
	if a.pending == nil {
		return
	}
	if a.pending.refused = refused; refused && a.sent != "" {
		a.refusedPasswords = append(a.refusedPasswords, a.sent)
	} else if !refused {
		a.accepted = cmp.Or(a.sent, a.accepted)
	}
	a.pending, a.sent = nil, ""
}

// cutShort records that the server hung up on an offer, and reports whether there was one.
func (a *authenticator) cutShort() bool {
	offered := a.pending != nil
	a.settle(true)
	return offered
}

func (a *authenticator) succeeded() {
	a.settle(false)
	a.dialer.account(a.to.String()).learn(func(h *habits) { h.password = a.accepted })
}

func (a *authenticator) next(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	a.settle(len(state.TriedMethods) > a.failures)
	a.failures = len(state.TriedMethods)
	allowed := func(method string) bool { return slices.Contains(state.AllowedMethods, method) }
	for _, o := range a.offers {
		// Wrong passwords lock accounts, so a stored one is not sent again by the other method.
		repeat := !o.typed && o.method != byKey && len(a.refusedPasswords) > 0
		spent := o.typed && len(a.refusedPasswords) >= maxGuesses
		if !o.used && allowed(o.method) && !repeat && !spent {
			o.used, a.pending = true, o
			return o.auth, nil
		}
	}
	return nil, a.refusal(state.AllowedMethods)
}

func (a *authenticator) refusal(allowed []string) error {
	var tried []string
	for _, o := range a.offers {
		if o.refused && !slices.Contains(tried, o.name) {
			tried = append(tried, o.name)
		}
	}
	story := fmt.Sprintf("as %s, tried %s; the server takes %s", a.to.user,
		cmp.Or(strings.Join(tried, ", "), "nothing that it takes"), printable(strings.Join(allowed, ", ")))
	return fail(LoginRefused, "%s: check ssh.user (--user), and ssh.pk (--pk) or ssh.passwd (--passwd)",
		strings.Join(append([]string{story}, a.ring.problems...), "; "))
}
