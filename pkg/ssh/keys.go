package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// identity is a key or certificate to offer, under the name by which the operator knows it.
type identity struct {
	name   string
	signer ssh.Signer
}

// keyring gathers the keys for one login.
type keyring struct {
	dialer       *Dialer
	passphrase   string
	agent        net.Conn
	inAgent      []ssh.Signer
	certificates []string
	seen         map[string]bool
	// problems are told only if the login fails: a key that cannot be used may not be needed.
	problems []string
}

func (d *Dialer) newKeyring(ctx context.Context, to target, login Login) *keyring {
	ring := &keyring{dialer: d, passphrase: login.PkPasswd, certificates: to.certificates, seen: map[string]bool{}}
	if to.agent != "" {
		var err error
		if ring.agent, err = new(net.Dialer).DialContext(ctx, "unix", to.agent); err == nil {
			defer context.AfterFunc(ctx, ring.close)()
			ring.inAgent, err = agent.NewClient(ring.agent).Signers()
		}
		ring.note("the agent", err)
	}
	return ring
}

func (r *keyring) close() {
	if r.agent != nil {
		_ = r.agent.Close()
	}
}

func (r *keyring) note(name string, err error) {
	if err == nil {
		return
	}
	if problem := fmt.Sprintf("%s: %v", name, err); !slices.Contains(r.problems, problem) {
		r.problems = append(r.problems, problem)
	}
}

// named returns the keys that the login itself gives.
func (r *keyring) named(login Login) (found []identity) {
	if login.PkData != "" {
		found = r.load("ssh.pkData", []byte(login.PkData), nil)
	}
	if login.Pk != "" {
		keys, err := r.loadFile(expandHome(login.Pk))
		r.note("ssh.pk", err)
		found = append(found, keys...)
	}
	return found
}

// ambient returns the keys that ssh would offer: those that need no passphrase come first.
func (r *keyring) ambient(to target) []identity {
	var ready, locked []identity
	for _, path := range to.identities {
		keys, err := r.loadFile(path)
		if !errors.Is(err, os.ErrNotExist) {
			r.note(path, err)
		}
		if slices.ContainsFunc(keys, func(key identity) bool { _, is := key.signer.(lockedKey); return is }) {
			locked = append(locked, keys...)
		} else {
			ready = append(ready, keys...)
		}
	}
	if !to.identitiesOnly {
		for _, signer := range r.inAgent {
			ready = append(ready, r.withCertificates("the agent's "+ssh.FingerprintSHA256(signer.PublicKey()), signer)...)
		}
	}
	return append(ready, locked...)
}

func (r *keyring) loadFile(path string) ([]identity, error) {
	pem, err := os.ReadFile(path)
	public := readPublicKey(path + ".pub")
	if public == nil {
		public = readPublicKey(path) // Naming a public key picks its private half from the agent.
	}
	if err != nil && r.fromAgent(public) == nil {
		return nil, err
	}
	r.certificates = append(slices.Clip(r.certificates), path+"-cert.pub")
	return r.load(path, pem, public), nil
}

func (r *keyring) load(name string, pem []byte, public ssh.PublicKey) []identity {
	signer, err := ssh.ParsePrivateKey(pem)
	var locked *ssh.PassphraseMissingError
	if errors.As(err, &locked) && locked.PublicKey != nil {
		public = locked.PublicKey
	}
	unlock := func() (ssh.Signer, error) {
		// A failure is kept too, or every host would ask again.
		outcome, _ := r.dialer.keys.get([2]string{string(pem), r.passphrase}, func() (func() (ssh.Signer, error), error) {
			return sync.OnceValues(func() (ssh.Signer, error) { return r.decrypt(name, pem) }), nil
		})
		signer, err := outcome()
		r.note(name, err)
		return signer, err
	}
	switch held := r.fromAgent(public); {
	case err == nil:
	case held != nil:
		signer = held
	case locked == nil:
		r.note(name, fmt.Errorf("%w (a key on a security token must be in the agent)", err))
		return nil
	case public != nil:
		signer = lockedKey{public, unlock}
	default:
		if signer, err = unlock(); err != nil {
			return nil
		}
	}
	return r.withCertificates(name, signer)
}

func (r *keyring) decrypt(name string, pem []byte) (signer ssh.Signer, err error) {
	err = errors.New("it has a passphrase: give ssh.pkPasswd (--pk-passwd), or add the key to the agent")
	if r.passphrase != "" {
		signer, err = ssh.ParsePrivateKeyWithPassphrase(pem, []byte(r.passphrase))
	}
	for guess := 0; err != nil && guess < maxGuesses; guess++ {
		passphrase, unanswered := r.dialer.ask("Passphrase for " + name + ": ")
		if unanswered != nil || passphrase == "" {
			break
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(pem, []byte(passphrase))
	}
	return signer, err
}

func (r *keyring) fromAgent(public ssh.PublicKey) ssh.Signer {
	for _, signer := range r.inAgent {
		if public != nil && sameKey(signer.PublicKey(), public) {
			return signer
		}
	}
	return nil
}

// withCertificates returns a key's certificates and then the key, less what was returned before.
func (r *keyring) withCertificates(name string, signer ssh.Signer) (found []identity) {
	for _, path := range r.certificates {
		if cert, ok := readPublicKey(path).(*ssh.Certificate); ok {
			if certified, err := ssh.NewCertSigner(cert, signer); err == nil {
				found = append(found, identity{path, certified})
			}
		}
	}
	for _, held := range r.inAgent {
		public, _ := ssh.ParsePublicKey(held.PublicKey().Marshal())
		if cert, ok := public.(*ssh.Certificate); ok && sameKey(cert.Key, signer.PublicKey()) {
			found = append(found, identity{"the agent's certificate for " + name, held})
		}
	}
	return slices.DeleteFunc(append(found, identity{name, signer}), func(key identity) bool {
		blob := string(key.signer.PublicKey().Marshal())
		repeated := r.seen[blob]
		r.seen[blob] = true
		return repeated
	})
}

// readPublicKey returns nil if the file holds none.
func readPublicKey(path string) ssh.PublicKey {
	text, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	return key
}

// lockedKey needs its passphrase only once a server has said that it would accept the key.
type lockedKey struct {
	public ssh.PublicKey
	unlock func() (ssh.Signer, error)
}

func (k lockedKey) PublicKey() ssh.PublicKey { return k.public }

func (k lockedKey) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return k.SignWithAlgorithm(random, data, "")
}

func (k lockedKey) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer, err := k.unlock()
	if err != nil {
		return nil, err
	}
	return signer.(ssh.AlgorithmSigner).SignWithAlgorithm(random, data, algorithm) // Every parsed key is one.
}
