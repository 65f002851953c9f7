"""What a user's SQL means: the accepted part of MySQL 8.4, with a form of it for each engine."""
