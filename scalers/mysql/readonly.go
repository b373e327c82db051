package mysql

import (
	"context"
	"errors"
	"fmt"
	"regexp"
)

const (
	readOnly = "SET SESSION TRANSACTION READ ONLY"
	// notSupported is ER_NOT_SUPPORTED_YET, which TiDB answers to readOnly.
	notSupported = 1235
)

var (
	// ignoresReadOnly matches the versions of servers that may accept a read-only
	// session and still write. They have no stored functions, so a query's text shows
	// whether it can.
	ignoresReadOnly = regexp.MustCompile(`(?i)tidb|vitess`)

	// The patterns take no notice of quotes and comments, whose rules vary. A word may
	// follow a digit, as in /*!50000DELETE*/.
	withClause      = regexp.MustCompile(`(?i)(^|[^a-z_])with\b`)
	writeStatement  = regexp.MustCompile(`(?i)[^a-z_](delete|update|insert|replace)\b`)
	sequenceChange  = regexp.MustCompile(`(?is)[^a-z_](nextval|setval|next\b.*value)\b`)
	secondStatement = regexp.MustCompile(`;\s*[^\s;]`)

	errMayWrite = errors.New("this server has no read-only transactions, so a query may not hold text after a semicolon, " +
		"NEXTVAL, SETVAL or NEXT VALUE, nor WITH beside DELETE, UPDATE, INSERT or REPLACE, even in quotes; reword it, or select from a view")
)

func (s *session) makeReadOnly(ctx context.Context) error {
	version := s.send(ctx, "SELECT VERSION()")
	if s.writable = ignoresReadOnly.MatchString(version.Value.String); s.writable || version.Err != nil {
		return version.Err
	}
	err := s.send(ctx, readOnly).Err
	// TiDB can be set to give any version, but names itself in this error.
	if s.writable = hasNumber(err, notSupported) && ignoresReadOnly.MatchString(err.Error()); s.writable {
		return nil
	}
	return err
}

// mayWrite reports whether a statement that starts as a query could change data.
func mayWrite(query string) bool {
	return secondStatement.MatchString(query) || sequenceChange.MatchString(query) ||
		withClause.MatchString(query) && writeStatement.MatchString(query)
}

// oneStatement returns text that runs a query only if it is one statement. Whether a semicolon
// ends one depends on the server's rules for quotes, so the server decides: it prepares no more than one.
func oneStatement(query string) string {
	if !secondStatement.MatchString(query) {
		return query
	}
	return fmt.Sprintf("SET @backlog_query = X'%x'; PREPARE backlog_query FROM @backlog_query; EXECUTE backlog_query", query)
}
