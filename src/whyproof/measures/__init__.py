"""What is measured by counting rows of the user's data. Nothing here is a proof."""
