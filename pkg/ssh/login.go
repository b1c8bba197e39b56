// Package ssh reaches a host as OpenSSH would, and runs Slipway's helper there as root.
package ssh

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

// Login says how to log in to a host. A zero field is "not said": ~/.ssh/config answers for it,
// and then the defaults (root, port 22, the agent and OpenSSH's default key files).
type Login struct {
	User string `json:"user,omitempty"`
	Port uint16 `json:"port,omitempty"`
	// Jump lists the hosts to go through, as ProxyJump does: [user@]host[:port],... or "none".
	Jump string `json:"jump,omitempty"`

	// Passwd is the password; PasswdFile and PasswdEnv name a file or a variable that holds it.
	Passwd     string `json:"passwd,omitempty"`
	PasswdFile string `json:"passwdFile,omitempty"`
	PasswdEnv  string `json:"passwdEnv,omitempty"`
	// SudoPasswd is what sudo asks for, where that is not the login's password.
	SudoPasswd string `json:"sudoPasswd,omitempty"`

	// Pk is a private key's file, PkData a private key itself, and PkPasswd their passphrase.
	Pk       string `json:"pk,omitempty"`
	PkData   string `json:"pkData,omitempty"`
	PkPasswd string `json:"pkPasswd,omitempty"`
}

// Over returns l with what it does not say taken from base. The three ways to give the password
// count as one field.
func (l Login) Over(base Login) Login {
	l.User = cmp.Or(l.User, base.User)
	l.Port = cmp.Or(l.Port, base.Port)
	l.Jump = cmp.Or(l.Jump, base.Jump)
	l.SudoPasswd = cmp.Or(l.SudoPasswd, base.SudoPasswd)
	l.Pk = cmp.Or(l.Pk, base.Pk)
	l.PkData = cmp.Or(l.PkData, base.PkData)
	l.PkPasswd = cmp.Or(l.PkPasswd, base.PkPasswd)
	if l.Passwd == "" && l.PasswdFile == "" && l.PasswdEnv == "" {
		l.Passwd, l.PasswdFile, l.PasswdEnv = base.Passwd, base.PasswdFile, base.PasswdEnv
	}
	return l
}

// WithoutSecrets returns what may be stored or shown: names of files and variables stay.
func (l Login) WithoutSecrets() Login {
	l.Passwd, l.SudoPasswd, l.PkData, l.PkPasswd = "", "", "", ""
	return l
}

// password returns the password from wherever the login keeps it, or "" if it names none.
func (l Login) password() (string, error) {
	switch {
	case l.Passwd != "":
		return l.Passwd, nil
	case l.PasswdFile != "":
		text, err := os.ReadFile(expandHome(l.PasswdFile))
		if err != nil {
			return "", fmt.Errorf("ssh.passwdFile: %w", err)
		}
		return strings.TrimRight(string(text), "\r\n"), nil
	case l.PasswdEnv != "":
		password := os.Getenv(l.PasswdEnv)
		if password == "" {
			return "", fmt.Errorf("ssh.passwdEnv names %s, which is not set: export it", l.PasswdEnv)
		}
		return password, nil
	}
	return "", nil
}

func expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return os.Getenv("HOME") + path[1:]
	}
	return path
}
