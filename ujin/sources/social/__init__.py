"""Posts, trends and searches, from third parties."""
