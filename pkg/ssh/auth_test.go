package ssh

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
)

const passwordless = "ops ALL=(ALL) NOPASSWD: ALL"

func TestKeysOfEveryType(t *testing.T) {
	operator(t)
	s := newSSHD(t, "")
	for name, args := range map[string][]string{
		"ed25519": nil,
		"ecdsa":   {"-t", "ecdsa", "-b", "384"},
		"rsa":     {"-t", "rsa", "-b", "2048", "-N", "phrase", "-a", "1"},
		"pem":     {"-t", "ecdsa", "-m", "PEM", "-N", "phrase"},
	} {
		key := s.trust(keygen(t, "~/"+name, args...))
		works(t, newDialer(t), s.address, Login{Pk: "~/" + name, PkPasswd: "phrase"})
		works(t, newDialer(t), s.address, Login{PkData: sh(t, `cat "$1"`, key), PkPasswd: "phrase"})
	}
	fails(t, newDialer(t), s.address, Login{Pk: "~/rsa"}, LoginRefused, "has a passphrase", "pkPasswd")
	fails(t, newDialer(t), s.address, Login{Pk: "~/rsa", PkPasswd: "wrong"}, LoginRefused, "password incorrect")
	fails(t, newDialer(t), s.address, Login{Pk: "~/absent"}, LoginRefused, "absent: no such file")
}

func TestPassphraseIsAskedOnceAndOnlyForAnAcceptedKey(t *testing.T) {
	operator(t)
	s := newSSHD(t, "")
	keygen(t, "~/.ssh/id_ecdsa", "-t", "ecdsa", "-N", "other", "-a", "1")
	s.trust(keygen(t, "~/.ssh/id_ed25519", "-N", "phrase", "-a", "1"))
	d := newDialer(t)
	asked := typing(d, "typo", "phrase")
	works(t, d, s.address, Login{})
	works(t, d, "localhost:"+s.port, Login{})
	equal(t, "questions", len(*asked), 2)

	s.restart("PasswordAuthentication no")
	d = newDialer(t)
	asked = typing(d, "", "")
	fails(t, d, s.address, Login{}, LoginRefused, "has a passphrase")
	fails(t, d, "localhost:"+s.port, Login{}, LoginRefused, "has a passphrase")
	equal(t, "questions once the key is passed over", len(*asked), 1)
}

func startAgent(t *testing.T) {
	socket := expandHome("~/agent")
	agent := exec.Command("ssh-agent", "-D", "-a", socket)
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = agent.Process.Kill(); _ = agent.Wait() })
	t.Setenv("SSH_AUTH_SOCK", socket)
	sh(t, `until ssh-add -D; do sleep 0.01; done`)
}

func TestAgentWithMoreKeysThanMaxAuthTries(t *testing.T) {
	operator(t)
	s := newSSHD(t, "MaxAuthTries 2")
	startAgent(t)
	for i := range 5 {
		sh(t, `ssh-add "$1"; rm "$1"`, keygen(t, fmt.Sprint("~/key", i)))
	}
	fails(t, newDialer(t), s.address, Login{}, LoginRefused, "the agent's SHA256:")
	s.trust(expandHome("~/key4"))
	works(t, newDialer(t), s.address, Login{})

	write(t, "~/.ssh/config", "IdentitiesOnly yes\nIdentityFile ~/key1.pub")
	fails(t, newDialer(t), s.address, Login{}, LoginRefused, "key1.pub")
	write(t, "~/.ssh/config", "IdentitiesOnly yes\nIdentityFile ~/key4.pub")
	works(t, newDialer(t), s.address, Login{})
}

func TestUserCertificates(t *testing.T) {
	operator(t)
	s := newSSHD(t, "TrustedUserCAKeys "+keygen(t, "~/ca")+".pub")
	sh(t, `ssh-keygen -q -s ~/ca -I test -n root "$1.pub"`, keygen(t, "~/key"))
	works(t, newDialer(t), s.address, Login{Pk: "~/key"})

	sh(t, "mv ~/key-cert.pub ~/elsewhere")
	fails(t, newDialer(t), s.address, Login{Pk: "~/key"}, LoginRefused)
	write(t, "~/.ssh/config", "CertificateFile ~/elsewhere")
	works(t, newDialer(t), s.address, Login{Pk: "~/key"})

	startAgent(t)
	sh(t, "mv ~/elsewhere ~/key-cert.pub; ssh-add ~/key; rm ~/key*")
	works(t, newDialer(t), s.address, Login{})
}

func TestPasswords(t *testing.T) {
	for name, config := range map[string]string{
		"password":             "",
		"keyboard-interactive": "KbdInteractiveAuthentication yes\nPasswordAuthentication no",
		"either":               "KbdInteractiveAuthentication yes",
		"after a key":          "AuthenticationMethods publickey,password",
	} {
		t.Run(name, func(t *testing.T) {
			operator(t)
			addUser(t, "ops ALL=(ALL) ALL")
			s := newSSHD(t, config)
			if name == "after a key" {
				s.trust(keygen(t, "~/.ssh/id_ed25519"))
			}
			write(t, "~/password", secret+"\n")
			t.Setenv("OPS_PASSWORD", secret)
			for _, login := range []Login{{Passwd: secret}, {PasswdFile: "~/password"}, {PasswdEnv: "OPS_PASSWORD"}} {
				works(t, newDialer(t), s.address, login.Over(Login{User: "ops"}))
			}
			fails(t, newDialer(t), s.address, Login{User: "ops", Passwd: "wrong"}, LoginRefused, "as ops", "a password")
			s.await("by authenticating user ops") // The end of that connection.
			equal(t, "wrong passwords sent", s.logged("Failed password")+s.logged("Failed keyboard"), 1)
			fails(t, newDialer(t), s.address, Login{User: "ops", PasswdEnv: "UNSET"}, BadSettings, "UNSET")

			d := newDialer(t)
			asked := typing(d, "typo", secret)
			var hosts sync.WaitGroup
			for i := range 3 {
				hosts.Go(func() { works(t, d, fmt.Sprintf("127.0.0.%d:%s", i+1, s.port), Login{User: "ops"}) })
			}
			hosts.Wait()
			equal(t, "questions for three logins and their sudo", len(*asked), 2)
		})
	}
}

func TestThreeWrongPasswordsEndTheAsking(t *testing.T) {
	operator(t)
	addUser(t, passwordless)
	s := newSSHD(t, "KbdInteractiveAuthentication yes")
	d := newDialer(t)
	asked := typing(d, "a", "b", "c", "d")
	fails(t, d, s.address, Login{User: "ops"}, LoginRefused)
	equal(t, "questions", len(*asked), 3)
}

func TestHostKeys(t *testing.T) {
	s := readyHost(t, "")
	d := newDialer(t)
	works(t, d, s.address, Login{})
	works(t, d, s.address, Login{})
	equal(t, "recorded keys", sh(t, `grep -c . "$1"; stat -c %a "$1"`, d.KnownHosts), "1\n600")

	sh(t, `rm "$1"/host*`, s.dir)
	keygen(t, s.dir+"/host")
	s.restart("")
	mend := fmt.Sprintf("ssh-keygen -R '[127.0.0.1]:%s' -f '%s'", s.port, d.KnownHosts)
	fails(t, d, s.address, Login{}, BadHostKey, mend)
	fails(t, newDialer(t), s.address, Login{}, BadHostKey, mend)
	equal(t, "logins with a changed key", s.logged("publickey"), 0)
	sh(t, mend)
	works(t, newDialer(t), s.address, Login{})
}

func TestUsersKnownHosts(t *testing.T) {
	s := readyHost(t, "")
	s.restart("HostKey " + keygen(t, s.dir+"/ecdsa", "-t", "ecdsa"))
	know := func(prefix, key string) {
		sh(t, `echo "$1 $(cat "$2.pub")" >~/.ssh/known_hosts`, prefix, key)
	}
	name := "[127.0.0.1]:" + s.port

	know(name, s.dir+"/ecdsa") // Not the type that would be asked for first.
	sh(t, "ssh-keygen -H -f ~/.ssh/known_hosts")
	works(t, newDialer(t), s.address, Login{})
	know(name, keygen(t, "~/other"))
	fails(t, newDialer(t), s.address, Login{}, BadHostKey, ".ssh/known_hosts")
	know("@revoked *", s.dir+"/host")
	fails(t, newDialer(t), s.address, Login{}, BadHostKey, "revoked")

	write(t, "~/.ssh/config", "StrictHostKeyChecking yes")
	write(t, "~/.ssh/known_hosts", "")
	fails(t, newDialer(t), s.address, Login{}, BadHostKey, "StrictHostKeyChecking")

	know("@cert-authority *", keygen(t, "~/ca"))
	sh(t, `ssh-keygen -q -s ~/ca -h -I test -n 127.0.0.1 "$1/host.pub"`, s.dir)
	s.restart("HostCertificate " + s.dir + "/host-cert.pub")
	works(t, newDialer(t), s.address, Login{})
	fails(t, newDialer(t), "127.0.0.2:"+s.port, Login{}, BadHostKey, "certificate is not valid", "principals")

	if _, err := os.Stat(newDialer(t).KnownHosts); err == nil {
		t.Error("a key was recorded, though none was new")
	}
}
