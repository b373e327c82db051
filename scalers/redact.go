package scalers

import "github.com/backlog-scaler/backlog-scaler/internal/redact"

// Redact returns err with the secrets, and the password of any URL, removed from
// its message. errors.Is and errors.As still see through it.
func Redact(err error, secrets []Secret) error {
	if err == nil {
		return nil
	}
	return redact.New(secrets).Error(err)
}
