SET max_statement_time = @qbridge_statement_time
