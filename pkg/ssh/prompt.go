package ssh

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// maxGuesses is how many secrets are offered for one purpose, as with OpenSSH and sudo.
const maxGuesses = 3

var errNobodyToAsk = errors.New("there is no terminal to ask on")

// asker puts questions to the operator one at a time.
type asker struct {
	mu        sync.Mutex
	passwords map[string]string // the latest typed for each user
	gaveUp    error
	busy      atomic.Bool
}

// ask puts a question whose answer serves once, such as a one-time code.
func (d *Dialer) ask(question string) (string, error) {
	d.asker.mu.Lock()
	defer d.asker.mu.Unlock()
	return d.askLocked(question)
}

// askPassword returns the password last typed for user on any host, and only asks if there is none
// or this host has refused it.
func (d *Dialer) askPassword(user, question string, refused []string) (string, error) {
	d.asker.mu.Lock()
	defer d.asker.mu.Unlock()
	if latest, ok := d.asker.passwords[user]; ok && !slices.Contains(refused, latest) {
		return latest, nil
	}
	answer, err := d.askLocked(question)
	if err != nil {
		return "", err
	}
	if d.asker.passwords == nil {
		d.asker.passwords = map[string]string{}
	}
	d.asker.passwords[user] = answer
	return answer, nil
}

func (d *Dialer) askLocked(question string) (answer string, err error) {
	if d.Prompt == nil {
		return "", errNobodyToAsk
	}
	// An operator who closed one prompt does not want one for each other host.
	if d.asker.gaveUp == nil {
		d.asker.busy.Store(true)
		defer d.asker.busy.Store(false)
		answer, d.asker.gaveUp = d.Prompt(question)
	}
	return answer, d.asker.gaveUp
}
