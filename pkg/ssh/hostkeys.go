package ssh

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// hostKeys reads each known-hosts file once, and remembers what it has recorded since.
type hostKeys struct {
	files    memo[string, knownFiles]
	mu       sync.Mutex
	recorded map[string]ssh.PublicKey
}

// knownFiles is a set of parsed known-hosts files.
type knownFiles struct {
	callback    ssh.HostKeyCallback
	authorities map[fileLine]bool
}

type fileLine struct {
	file string
	line int
}

func readKnownFiles(paths []string) (knownFiles, error) {
	known := knownFiles{authorities: map[fileLine]bool{}}
	var usable []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return known, err
		}
		usable = append(usable, path)
		for i, line := range bytes.Split(text, []byte("\n")) {
			if bytes.HasPrefix(bytes.TrimSpace(line), []byte("@cert-authority")) {
				known.authorities[fileLine{path, i + 1}] = true
			}
		}
	}
	var err error
	known.callback, err = knownhosts.New(usable...)
	return known, err
}

func (k knownFiles) check(address string, key ssh.PublicKey) error {
	return k.callback(address, &net.TCPAddr{}, key)
}

// lookUp returns a host's own keys, and whether an authority vouches for it.
func (k knownFiles) lookUp(address string) (keys []knownhosts.KnownKey, vouched bool) {
	// The library only lists what it knows in its complaint about a key that matches nothing.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if mismatch := new(knownhosts.KeyError); errors.As(k.check(address, nobody), &mismatch) {
		for _, known := range mismatch.Want {
			if k.authorities[fileLine{known.Filename, known.Line}] {
				vouched = true
			} else {
				keys = append(keys, known)
			}
		}
	}
	return keys, vouched
}

// hostKeyCheck decides on one host's key.
type hostKeyCheck struct {
	store   *hostKeys
	files   knownFiles
	ownFile string
	strict  bool
	// OpenSSH also believes what is known of a host without its port.
	address, portless string
	known             []knownhosts.KnownKey
	vouchedFor        string // whichever of the two an authority vouches for
}

func (h *hostKeys) checker(ownFile string, to target) (*hostKeyCheck, error) {
	paths := append([]string{ownFile}, to.knownHosts...)
	files, err := h.files.get(strings.Join(paths, "\n"), func() (knownFiles, error) { return readKnownFiles(paths) })
	if err != nil {
		return nil, fail(BadSettings, "%w", err)
	}
	c := &hostKeyCheck{store: h, files: files, ownFile: ownFile, strict: to.strictHostKey,
		address: to.address(), portless: net.JoinHostPort(to.host, "22")}
	if to.hostKeyAlias != "" {
		c.address = net.JoinHostPort(to.hostKeyAlias, "22")
		c.portless = c.address
	}
	var vouched bool
	if c.known, vouched = files.lookUp(c.address); vouched {
		c.vouchedFor = c.address
	} else if _, vouched = files.lookUp(c.portless); vouched {
		c.vouchedFor = c.portless
	}
	return c, nil
}

// algorithms asks first for the kinds of key that are known, so that a host with several shows one
// that can be checked.
func (c *hostKeyCheck) algorithms() []string {
	var certified, known, others []string
	for _, algorithm := range slices.Backward(ssh.SupportedAlgorithms().HostKeys) { // Ed25519 first.
		keyType := algorithm
		if strings.HasPrefix(algorithm, "rsa-sha2-") {
			keyType = ssh.KeyAlgoRSA
		}
		switch {
		case strings.Contains(algorithm, "-cert-"):
			certified = append(certified, algorithm)
		case slices.ContainsFunc(c.known, func(k knownhosts.KnownKey) bool { return k.Key.Type() == keyType }):
			known = append(known, algorithm)
		default:
			others = append(others, algorithm)
		}
	}
	if c.vouchedFor != "" {
		return slices.Concat(certified, known, others)
	}
	return slices.Concat(known, others)
}

func (c *hostKeyCheck) verify(key ssh.PublicKey) error {
	if cert, ok := key.(*ssh.Certificate); ok {
		doubt := c.files.check(c.vouchedFor, cert)
		if doubt == nil || c.files.check(c.address, cert.Key) == nil {
			return nil
		}
		return fail(BadHostKey, "its certificate is not valid (%w): renew it, or add the host's key to %s", doubt, c.ownFile)
	}
	err := c.files.check(c.address, key)
	var revoked *knownhosts.RevokedError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &revoked):
		return fail(BadHostKey, "%s is revoked in %s:%d", ssh.FingerprintSHA256(key), revoked.Revoked.Filename, revoked.Revoked.Line)
	case len(c.known) > 0:
		return c.changed(key, c.known[0].Filename)
	case c.files.check(c.portless, key) == nil:
		return nil
	case c.strict:
		return fail(BadHostKey, "%s is unknown, and StrictHostKeyChecking is on: add it to known_hosts", ssh.FingerprintSHA256(key))
	}
	return c.record(key)
}

func (c *hostKeyCheck) changed(key ssh.PublicKey, file string) error {
	return fail(BadHostKey, "it has changed to %s, so someone may be posing as the host. If the host was reinstalled, forget the old key: ssh-keygen -R '%s' -f '%s'",
		ssh.FingerprintSHA256(key), knownhosts.Normalize(c.address), file)
}

func (c *hostKeyCheck) record(key ssh.PublicKey) error {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if earlier, ok := c.store.recorded[c.address]; ok {
		if !sameKey(earlier, key) {
			return c.changed(key, c.ownFile)
		}
		return nil
	}
	if err := appendLine(c.ownFile, knownhosts.Line([]string{c.address}, key)); err != nil {
		return fail(BadSettings, "recording the host's key: %w", err)
	}
	if c.store.recorded == nil {
		c.store.recorded = map[string]ssh.PublicKey{}
	}
	c.store.recorded[c.address] = key
	return nil
}

func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, line)
	return errors.Join(err, file.Close())
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }
