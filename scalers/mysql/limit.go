package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers/internal/sqlquery"
)

// The server's numbers for a query that reached its limit.
const (
	statementTimeout = 1969 // MariaDB
	queryTimeout     = 3024
)

const countStops = "SHOW SESSION STATUS WHERE variable_name IN ('Max_execution_time_exceeded', 'Max_statement_time_exceeded')"

// waits matches the functions that return a value, and no error, when they are stopped.
var waits = regexp.MustCompile(`(?i)\b(sleep|benchmark|get_lock|\w+_wait|wait_\w+)\s*\(`)

// limitSetting also turns autocommit on, without which each query would see the first
// one's snapshot. MySQL executes only the first comment, and MariaDB only the second.
func limitSetting(limit time.Duration) string {
	return fmt.Sprintf("SET SESSION autocommit = 1 /*!50708 , max_execution_time = %d */ /*M!100101 , max_statement_time = %.3f */", limit.Milliseconds(), limit.Seconds())
}

// wasStopped reports whether the query reached its limit. A stopped wait, which a view
// can hide, gives a false value and no error. So where the time allows for that, the
// server's own count decides: a slow network alone does not make a query slow.
func (s *session) wasStopped(ctx context.Context, query sqlquery.Query, result sqlquery.Result) bool {
	if hasNumber(result.Err, statementTimeout, queryTimeout) {
		s.stops++
		return true
	}
	if result.Took+s.RoundTrip() < query.Limit || result.Took < query.Limit/2 && !waits.MatchString(query.Text) {
		return false
	}
	reply := s.send(ctx, countStops)
	stops, err := strconv.Atoi(reply.Value.String)
	if reply.Err != nil || err != nil {
		return true
	}
	known := s.stops
	s.stops = stops
	return stops != known
}
