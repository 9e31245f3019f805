"""The AAPL teacher, which learns from point labels and sees whole recordings."""
