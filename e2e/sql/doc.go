// Package sql starts real SQL servers, and tests the SQL scalers against them.
package sql
